package enable

import (
	"context"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql"
	"github.com/lsnflow/lsnflow/schema"
)

// mysqlPreparer writes a script that is only ever printed: the binlog's settings hold for every database of a server.
type mysqlPreparer struct {
	Request
	Script
	db     *mysql.Database
	server mysql.SetUp
	// chosen holds the tables that were named. whole is true if those to come are meant too.
	chosen []*source.Origin
	whole  bool
}

func (r Request) prepareMySQL(ctx context.Context, url string) (_ *Script, err error) {
	if r.Role+r.Filegroup != "" || len(r.Columns) > 0 || r.DropOld != nil {
		return nil, fault.Settings("--role, --filegroup, --column and --drop-old mean nothing to MySQL").Fix("leave them out")
	}
	if !r.Print {
		return nil, fault.Settings("MySQL's binlog is set up for the whole server, which lsnflow leaves to a DBA").
			Fix("add --print for a script with the settings and the least grants")
	}
	p := &mysqlPreparer{Request: r, Script: Script{forMySQL: true}}
	if p.db, err = mysql.ConnectToServer(ctx, url); err != nil {
		return nil, err
	}
	defer p.db.Close()
	if p.server, err = p.db.SetUp(ctx); err != nil {
		return nil, err
	}
	if err := p.choose(ctx); err != nil {
		return nil, err
	}
	logged := slices.DeleteFunc(slices.Clone(p.chosen), func(t *source.Origin) bool { return p.polls(t.Name) })
	needsLog := len(logged) > 0 || p.whole && !p.polls(p.anyTable())
	if err := p.grant(ctx, logged, needsLog); err != nil {
		return nil, err
	}
	if needsLog {
		p.setUpBinlog(p.db.Name(), p.server)
	}
	return &p.Script, nil
}

func nothingToRemoveFromMySQL() error {
	return fault.Settings("lsnflow leaves nothing in MySQL to remove").
		Fix("list a table in LSNFLOW_EXCLUDE_TABLES to stop reading it; the user's grants and the server's settings are a DBA's to undo")
}

func (p *mysqlPreparer) polls(table schema.TableName) bool { return p.Rules.Capture(table).Polls() }

// anyTable has the one name that only * matches.
func (p *mysqlPreparer) anyTable() schema.TableName { return schema.TableName{Schema: p.db.Name()} }

func (p *mysqlPreparer) choose(ctx context.Context) error {
	catalog, err := p.db.Catalog(ctx)
	if err != nil {
		return err
	}
	p.chosen = slices.DeleteFunc(catalog.Tables, func(t *source.Origin) bool { return !p.Tables.Table(t.Name) })
	for _, pattern := range p.Tables {
		if pattern.Table(p.anyTable()) {
			p.whole = true
			continue
		}
		if slices.ContainsFunc(p.chosen, func(t *source.Origin) bool { return pattern.Table(t.Name) }) {
			continue
		}
		name := schema.TableName{Schema: p.db.Name(), Name: pattern.Name()}
		if !pattern.Exact() || !pattern.Table(name) {
			return noMatch(pattern).Fix("write %[1]s.TABLE, or '%[1]s.*' for all of the database", match.Quote(p.db.Name()))
		}
		p.chosen = append(p.chosen, &source.Origin{Name: name})
		p.note("the user sees no table %s, so check its spelling", name)
	}
	return nil
}

// grant adds the tables from which a foreign key cascades into a logged one, since their own foreign keys must be seen.
func (p *mysqlPreparer) grant(ctx context.Context, logged []*source.Origin, needsLog bool) error {
	tables, unreadable, err := p.db.Ancestors(ctx, logged)
	if err != nil {
		return err
	}
	for _, table := range p.chosen {
		tables = append(tables, table.Name)
	}
	slices.SortFunc(tables, schema.TableName.Compare)
	var rights []string
	if p.whole {
		rights = append(rights, "SELECT ON "+p.databasePattern()+".*")
	}
	for _, table := range slices.Compact(tables) {
		if !p.whole || table.Schema != p.db.Name() {
			rights = append(rights, "SELECT ON "+mysql.QuoteTable(table))
		}
	}
	if needsLog {
		rights = append(rights, mysql.LogGrants+" ON *.*")
		p.note("REPLICATION SLAVE lets the account read the changes of every database on the server")
		p.note("then run `lsnflow doctor`, which names any other table that a foreign key cascades from, and that needs SELECT too")
	}
	for _, table := range unreadable {
		p.note("the user cannot see the foreign keys of %s yet", table)
	}
	account := p.account()
	var statements []string
	if p.server.MariaDB {
		// Without this mode, GRANT creates a missing account, with no password.
		statements = append(statements, "SET SESSION sql_mode = 'NO_AUTO_CREATE_USER';")
	}
	for _, right := range rights {
		statements = append(statements, "GRANT "+right+" TO "+account+";")
	}
	p.quoted = append(p.quoted, rights...)
	p.add(step{
		what: "let " + account + " read", needs: "GRANT OPTION, once the account exists (CREATE USER)", sql: strings.Join(statements, "\n"),
	})
	return nil
}

// databasePattern matches no other database.
func (p *mysqlPreparer) databasePattern() string {
	if !p.server.GrantsHaveWildcards {
		return mysql.Quote(p.db.Name())
	}
	return mysql.Quote(strings.NewReplacer(`\`, `\\`, "_", `\_`, "%", `\%`).Replace(p.db.Name()))
}

// account takes the user who asks for a script to be the one who lacks the rights, unless that is root.
func (p *mysqlPreparer) account() string {
	user, host := p.server.User, p.server.Host
	if p.User != "" {
		user, host = mysql.SplitAccount(p.User)
	} else if user == "root" {
		user, host = mysql.SplitAccount(defaultUser)
	}
	return mysql.Quote(user) + "@" + mysql.Quote(host)
}
