# The whole pipeline on one machine: SQL Server -> producer -> Kafka -> consumer -> PostgreSQL.
#
#   docker compose up --build --detach
#   docker compose exec sqlserver /opt/mssql-tools18/bin/sqlcmd -C -d shop -Q "UPDATE dbo.orders SET paid = 1"
#   docker compose exec postgres psql -U lsnflow -c "TABLE dbo.orders"
#   docker compose --profile monitoring up --detach    (the dashboard is at http://127.0.0.1:3000)
#   docker compose --profile monitoring down --volumes
#
# From MySQL instead, or with mariadb in place of each mysql:
#
#   docker compose --profile mysql up --build --detach mysql-producer mysql-consumer
#   docker compose exec mysql mysql -uroot -psample-only -e "DELETE FROM shop.customers WHERE id = 1"
#   docker compose exec postgres psql -U lsnflow -c "TABLE mysql.orders"
#   docker compose --profile mysql down --volumes
#
# For trying lsnflow only: the passwords are public and the URLs turn encryption off, so every port is on loopback.
# Starting SQL Server accepts the licence of its Developer edition, whose image is for x86-64.
name: lsnflow

x-sqlcmd-login: &sqlcmd-login
  SQLCMDUSER: sa
  SQLCMDPASSWORD: &sa-password Sample-only-1433

x-worker: &worker
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, /usr/local/bin/lsnflow, health]
    interval: 5s
    timeout: 5s
    start_period: 60s

x-kafka-settings: &kafka-settings
  LSNFLOW_KAFKA_BROKERS: kafka:19092
  LSNFLOW_REGISTRY_URL: http://registry:8081

services:
  sqlserver:
    image: &sqlserver-image mcr.microsoft.com/mssql/server:2022-latest
    platform: linux/amd64
    environment:
      <<: *sqlcmd-login
      ACCEPT_EULA: "Y"
      MSSQL_PID: Developer
      MSSQL_SA_PASSWORD: *sa-password
      MSSQL_AGENT_ENABLED: "true" # the Agent runs CDC's capture job
    ports: ["127.0.0.1:1433:1433"]
    volumes: ["sqlserver:/var/opt/mssql"]
    healthcheck:
      # Enabling CDC on a table starts Agent jobs, which is refused while the Agent is starting.
      test:
        - CMD
        - /opt/mssql-tools18/bin/sqlcmd
        - -C
        - -b
        - -Q
        - >-
          IF NOT EXISTS (SELECT 1 FROM sys.dm_exec_sessions WHERE program_name = N'SQLAgent - Generic Refresher')
          THROW 50000, 'SQL Server Agent is not running yet', 1
      interval: 5s
      timeout: 15s
      start_period: 180s

  sample:
    image: *sqlserver-image
    platform: linux/amd64
    entrypoint: [/opt/mssql-tools18/bin/sqlcmd, -C, -b, -S, sqlserver, -i, /sample.sql]
    environment: *sqlcmd-login
    volumes: ["./deploy/sqlserver/sample.sql:/sample.sql:ro"]
    restart: on-failure:5 # after a restart, the database can still be recovering
    depends_on:
      sqlserver: { condition: service_healthy }

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # The defaults need three brokers; with one, no transaction could start.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      start_period: 90s

  registry:
    image: confluentinc/cp-schema-registry:7.9.0
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
    ports: ["127.0.0.1:8081:8081"]
    healthcheck:
      # Plain bash, so that the check holds whether or not the image has curl.
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/8081 && printf 'GET /subjects HTTP/1.0\r\n\r\n' >&3 &&
          read -r _ status _ <&3 && [ "$$status" = 200 ]
      interval: 5s
      timeout: 5s
      start_period: 90s
    depends_on:
      kafka: { condition: service_healthy }

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: lsnflow
      POSTGRES_PASSWORD: sample-only
      POSTGRES_DB: lsnflow
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, as the temporary server of the first start listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, lsnflow]
      interval: 5s
      timeout: 5s
      start_period: 30s

  producer:
    <<: *worker
    command: [produce]
    environment:
      <<: *kafka-settings
      # Some builds of the image make a certificate with a negative serial number, which Go rejects.
      LSNFLOW_SOURCE_URL: sqlserver://sa:Sample-only-1433@sqlserver:1433?database=shop&encrypt=disable
    ports: ["127.0.0.1:8090:8080"]
    depends_on:
      sample: { condition: service_completed_successfully }
      registry: { condition: service_healthy }

  consumer:
    <<: *worker
    command: [consume]
    environment:
      <<: *kafka-settings
      LSNFLOW_DEST_URL: postgres://lsnflow:sample-only@postgres:5432/lsnflow?sslmode=disable
    ports: ["127.0.0.1:8091:8080"]
    depends_on:
      postgres: { condition: service_healthy }
      registry: { condition: service_healthy }

  mysql:
    image: mysql:8.4
    profiles: [mysql]
    command: [--gtid-mode=ON, --enforce-gtid-consistency=ON, --binlog-row-metadata=FULL]
    environment:
      MYSQL_ROOT_PASSWORD: sample-only
    ports: ["127.0.0.1:3306:3306"]
    volumes: ["mysql:/var/lib/mysql", "./deploy/mysql/sample.sql:/docker-entrypoint-initdb.d/sample.sql:ro"]
    healthcheck:
      test: [CMD, mysqladmin, ping, --host=127.0.0.1] # over TCP, which the first start's temporary server lacks
      interval: 5s
      timeout: 5s
      start_period: 120s

  mysql-producer:
    <<: *worker
    profiles: [mysql]
    command: [produce]
    environment:
      <<: *kafka-settings
      LSNFLOW_PIPELINE: mysql
      LSNFLOW_SOURCE_URL: mysql://reader:sample-only@mysql:3306/shop?tls=false
    depends_on:
      mysql: { condition: service_healthy }
      registry: { condition: service_healthy }

  mysql-consumer:
    <<: *worker
    profiles: [mysql]
    command: [consume]
    environment:
      <<: *kafka-settings
      LSNFLOW_PIPELINE: mysql
      LSNFLOW_DEST_URL: postgres://lsnflow:sample-only@postgres:5432/lsnflow?sslmode=disable
      LSNFLOW_DEST_TABLE: "mysql.{table}"
    depends_on:
      postgres: { condition: service_healthy }
      registry: { condition: service_healthy }

  mariadb:
    image: mariadb:10.11
    profiles: [mariadb]
    command: [--log-bin=binlog, --binlog-format=ROW, --binlog-row-metadata=FULL, --sync-binlog=1, --gtid-strict-mode, --log-slave-updates]
    environment:
      MYSQL_ROOT_PASSWORD: sample-only
    ports: ["127.0.0.1:3307:3306"]
    volumes: ["mariadb:/var/lib/mysql", "./deploy/mysql/sample.sql:/docker-entrypoint-initdb.d/sample.sql:ro"]
    healthcheck:
      test: [CMD, mariadb-admin, ping, --host=127.0.0.1]
      interval: 5s
      timeout: 5s
      start_period: 120s

  mariadb-producer:
    <<: *worker
    profiles: [mariadb]
    command: [produce]
    environment:
      <<: *kafka-settings
      LSNFLOW_PIPELINE: mariadb
      LSNFLOW_SOURCE_URL: mysql://reader:sample-only@mariadb:3306/shop?tls=false
    depends_on:
      mariadb: { condition: service_healthy }
      registry: { condition: service_healthy }

  mariadb-consumer:
    <<: *worker
    profiles: [mariadb]
    command: [consume]
    environment:
      <<: *kafka-settings
      LSNFLOW_PIPELINE: mariadb
      LSNFLOW_DEST_URL: postgres://lsnflow:sample-only@postgres:5432/lsnflow?sslmode=disable
      LSNFLOW_DEST_TABLE: "mariadb.{table}"
    depends_on:
      postgres: { condition: service_healthy }
      registry: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/lsnflow/dashboard.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboard.json:/etc/lsnflow/dashboard.json:ro
    depends_on: [prometheus]

volumes:
  sqlserver:
  mysql:
  mariadb:
  kafka:
  postgres:
