version: "2"

linters:
  default: standard
  enable: [depguard, errorlint, misspell, revive, unconvert, unparam]
  settings:
    errcheck:
      # Their errors change nothing: the work has already succeeded or failed.
      exclude-functions:
        - (*database/sql.Conn).Close
        - (*database/sql.DB).Close
        - (*database/sql.Rows).Close
        - (*database/sql.Stmt).Close
        - (*database/sql.Tx).Rollback
        - (github.com/jackc/pgx/v5.Tx).Rollback
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    misspell:
      ignore-rules: [doub] # SQLite's rule for REAL affinity looks for these letters
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
    # The import direction. In lax mode, the longest matching prefix decides.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files: ["${base-path}/schema/**", "${base-path}/internal/fault/**", "${base-path}/internal/match/**", "!$test"]
          allow:
            - github.com/lsnflow/lsnflow/schema
            - github.com/lsnflow/lsnflow/internal/fault
            - github.com/lsnflow/lsnflow/internal/match
          deny:
            - pkg: github.com/lsnflow/lsnflow
              desc: every package may import a leaf, so a leaf imports only leaves
        rules:
          list-mode: lax
          files: ["${base-path}/internal/rules/*.go", "!$test"]
          allow:
            - github.com/lsnflow/lsnflow/schema
            - github.com/lsnflow/lsnflow/internal/fault
            - github.com/lsnflow/lsnflow/internal/match
            - github.com/lsnflow/lsnflow/internal/config/textfile
          deny:
            - pkg: github.com/lsnflow/lsnflow
              desc: source and destination both import the rules, which therefore know no server
        sandbox:
          list-mode: lax
          files: ["${base-path}/internal/sandbox/**", "!$test"]
          allow: [github.com/lsnflow/lsnflow/internal/sandbox]
          deny:
            - pkg: github.com/lsnflow/lsnflow
              desc: the stand-in shares no code with the product, or their bugs would cancel
        producer:
          files: ["${base-path}/producer/**"]
          deny:
            - pkg: github.com/lsnflow/lsnflow/consumer
              desc: producer and consumer meet only in Kafka
        consumer:
          files: ["${base-path}/consumer/**", "!**/example_test.go"] # the reader's example needs events to read
          deny:
            - pkg: github.com/lsnflow/lsnflow/producer
              desc: producer and consumer meet only in Kafka
        databases:
          files: ["${base-path}/internal/source/**", "${base-path}/internal/destination/**"]
          deny:
            - pkg: github.com/twmb/franz-go
              desc: source and destination know no Kafka
            - pkg: github.com/lsnflow/lsnflow/internal/kafka
              desc: source and destination know no Kafka
            - pkg: github.com/lsnflow/lsnflow/internal/control
              desc: source and destination know no Kafka
        destination:
          files: ["${base-path}/internal/destination/**"]
          deny:
            - pkg: github.com/linkedin/goavro
              desc: the destination knows no Avro
        below-the-workers:
          files: ["${base-path}/internal/**", "!${base-path}/internal/config/*.go", "!${base-path}/internal/demo/**", "!${base-path}/internal/dev/**"]
          deny:
            - pkg: github.com/lsnflow/lsnflow/producer
              desc: the workers import this package, not the reverse
            - pkg: github.com/lsnflow/lsnflow/consumer
              desc: the workers import this package, not the reverse
        below-inspect:
          files: ["$all", "!${base-path}/cmd/**", "!${base-path}/internal/inspect/**", "!${base-path}/internal/dev/**"]
          deny:
            - pkg: github.com/lsnflow/lsnflow/internal/inspect
              desc: only the commands look at a pipeline from outside
        contracts:
          files: ["${base-path}/internal/source/*.go", "${base-path}/internal/reconcile/**", "${base-path}/producer/**", "!$test"]
          deny:
            - pkg: database/sql
              desc: statements belong to a source's implementation
        reconcile:
          files: ["${base-path}/internal/reconcile/**"]
          deny:
            - pkg: context
              desc: reconcile is pure, so its caller reads what it needs
        source-implementations:
          files:
            - $all
            - "!$test"
            - "!${base-path}/internal/source/drivers/**"
            - "!${base-path}/internal/source/cdc/**"
            - "!${base-path}/internal/source/polled/**"
            - "!${base-path}/internal/source/mysql/**"
            - "!${base-path}/internal/source/enable/**"
          deny:
            - pkg: github.com/lsnflow/lsnflow/internal/source/polled
              desc: use the contracts of package source, and package drivers to open one
            - pkg: github.com/lsnflow/lsnflow/internal/source/mysql
              desc: use the contracts of package source, and package drivers to open one
            - pkg: github.com/lsnflow/lsnflow/internal/source/cdc
              desc: use the contracts of package source, and package drivers to open one
            - pkg: github.com/lsnflow/lsnflow/internal/source/sqlserver
              desc: use the contracts of package source, and package drivers to open one
        source-writer:
          files: ["$all", "!$test", "!${base-path}/cmd/**"]
          deny:
            - pkg: github.com/lsnflow/lsnflow/internal/source/enable
              desc: only the enable and disable commands change a source
        sql-server:
          files:
            - $all
            - "!$test"
            - "!${base-path}/internal/source/*/**"
            - "!${base-path}/internal/destination/sqlserver/**"
            - "!${base-path}/internal/dev/**"
          deny:
            - pkg: github.com/lsnflow/lsnflow/internal/mssql
              desc: only SQL Server's packages know its driver
        mysql:
          files: ["$all", "!$test", "!${base-path}/internal/source/mysql/**", "!${base-path}/internal/dev/**"]
          deny:
            - pkg: github.com/go-sql-driver/mysql
              desc: only MySQL's package knows its driver
            - pkg: github.com/go-mysql-org/go-mysql
              desc: only MySQL's package knows its driver
        engines-apart:
          files: ["${base-path}/internal/source/mysql/**", "${base-path}/internal/source/overlap/**"]
          deny:
            - pkg: github.com/lsnflow/lsnflow/internal/mssql
              desc: only SQL Server's packages know its driver
        product:
          files: ["$all", "!$test", "!${base-path}/internal/dev/**"]
          deny:
            - pkg: github.com/lsnflow/lsnflow/internal/dev
              desc: only tests and tools may import it, which keeps testcontainers out of the binary
            - pkg: github.com/lsnflow/lsnflow/internal/source/sourcetest
              desc: only tests may import it
        containers:
          files: ["$all", "!${base-path}/internal/dev/testenv/**"]
          deny:
            - pkg: github.com/testcontainers
              desc: containers belong in internal/dev/testenv

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
