package enable

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/cdc"
	"github.com/lsnflow/lsnflow/internal/source/mysql"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// Request says which tables to capture, and for whom.
type Request struct {
	Tables match.List
	// Role gates the query functions of new capture instances, and Filegroup holds their change tables. A second
	// instance has those of the first by default.
	Role, Filegroup string
	// User gets the least grants. A script that is only printed has them even without one.
	User string
	// Columns names columns to capture though the present instance may have left them out on purpose.
	Columns []string
	// ReadsDefaults adds the right to see column defaults, which Debezium's schemas hold.
	ReadsDefaults bool
	// Rules tells each table's capture method, and which tables and columns the producer must be able to publish.
	Rules *rules.Set
	// DropOld is nil unless the older of two instances is to be dropped, if this reader has left it.
	DropOld *Reader
	// Print is set for a script that someone else runs, who may see more than this login does.
	Print bool
}

type preparer struct {
	Request
	Script
	// db and method are nil if the source was not reached. visible holds its tables and views, by name alone.
	db        *sqlserver.Database
	method    *cdc.Method
	visible   []*source.Origin
	installed installed
	taken     map[string]bool // capture instances, by folded name
	// large names the columns that max text repl size applies to, and unchecked the tables whose columns are not known.
	large, unchecked []string
	// awaited is set once capture has had its time to fill the DDL history.
	awaited bool
	// found holds the Columns that a table has, folded.
	found map[string]bool
	// rights holds what the user is to be granted, and triggered names the tables that get a trigger.
	rights, triggered []string
	// opensLogs is set if every user is to be granted INSERT on the new triggers' logs.
	opensLogs bool
}

// Prepare implements Job. For Print, it does without what it cannot read.
func (r Request) Prepare(ctx context.Context, connection string) (*Script, error) {
	if mysql.IsURL(connection) {
		return r.prepareMySQL(ctx, connection)
	}
	if strings.ContainsAny(r.Role+r.Filegroup, "\r\n") {
		return nil, fault.Settings("--role and --filegroup take a name on one line")
	}
	var refused refusals
	for {
		script, err := r.prepareWithout(ctx, connection, refused)
		if err != nil || len(script.refused) == len(refused) {
			return script, err
		}
		// A refused table may have left steps, grants and notes in the script, so that is written again.
		refused = script.refused
	}
}

func (r Request) prepareWithout(ctx context.Context, connection string, refused refusals) (*Script, error) {
	p := &preparer{Request: r, Script: Script{refused: refused}, taken: map[string]bool{}, found: map[string]bool{}}
	err := p.look(ctx, connection)
	if p.db != nil {
		defer p.db.Close()
	}
	if err := p.doWithout(err); err != nil {
		return nil, err
	}
	tables, err := p.resolve()
	if err != nil {
		return nil, err
	}
	tables = slices.DeleteFunc(tables, func(t *source.Origin) bool { return refused.has(t.Name) })
	if len(tables) == 0 {
		return nil, refused.err()
	}
	var logged, polled []*source.Origin
	for _, table := range tables {
		if p.methodOf(table) == rules.CDC {
			logged = append(logged, table)
		} else {
			polled = append(polled, table)
		}
	}
	problems := []error{p.prepareCDC(ctx, logged), p.preparePolled(ctx, polled)}
	for _, column := range p.Columns {
		if !p.found[strings.ToLower(column)] {
			problems = append(problems, fault.Settings("--column %s is no column of a captured table that was named", column).
				Fix("check the spelling"))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, errors.Join(err, p.Refused())
	}
	p.warnOfTriggers()
	p.noteOtherMethods(tables)
	if user := p.grantee(ctx); user != "" && len(p.rights) > 0 {
		p.grant(user)
	}
	return &p.Script, nil
}

func (p *preparer) look(ctx context.Context, connection string) (err error) {
	if connection == "" {
		return fault.Settings("LSNFLOW_SOURCE_URL is not set").Fix("run this in the source database")
	}
	if p.db, err = sqlserver.Connect(ctx, connection, false); err != nil {
		return err
	}
	p.database = p.db.Name()
	catalog, err := p.db.Catalog(ctx)
	if err != nil {
		return err
	}
	views, err := p.db.Views(ctx)
	if err != nil {
		return err
	}
	p.visible = slices.Concat(catalog.Tables, views)
	p.installed, err = readInstalled(ctx, p.db)
	return err
}

// doWithout turns a failure to read the source into a note, if the script is only printed and drops nothing.
func (p *preparer) doWithout(err error) error {
	if err == nil || !p.Print || p.DropOld != nil {
		return err
	}
	p.note("written without knowing what is captured already: %s", strings.Join(strings.Fields(err.Error()), " "))
	return nil
}

func (p *preparer) methodOf(table *source.Origin) rules.Method { return methodOf(p.Rules, table) }

func methodOf(set *rules.Set, table *source.Origin) rules.Method {
	return cmp.Or(set.Capture(table.Name).Method, rules.CDC)
}

// noteOtherMethods points to what a table has kept of an earlier method, since that still costs each write.
func (p *preparer) noteOtherMethods(tables []*source.Origin) {
	for _, table := range tables {
		for _, method := range p.installed.methodsOf(table) {
			if method != p.methodOf(table) {
				p.note("%s is also set up for `capture: %s`; once nothing reads that, run `lsnflow disable %[1]s --capture %[2]s`", table.Name, method)
			}
		}
	}
}

// resolve takes a view only if the table file means it to be polled.
func (p *preparer) resolve() ([]*source.Origin, error) {
	var tables []*source.Origin
	for _, table := range p.visible {
		switch {
		case !p.Tables.Table(table.Name):
		case !table.View || p.methodOf(table) != rules.CDC && p.Rules.NamesView(table.Name):
			tables = append(tables, table)
		case namesInFull(p.Tables, table):
			return nil, fault.Settings("%s is a view, which CDC cannot capture", table.Name).
				Fix("give it an entry of its own in the table file, with a `key` and `capture: compare` or `capture: column`")
		}
	}
	for _, pattern := range p.Tables {
		if slices.ContainsFunc(tables, func(t *source.Origin) bool { return pattern.Table(t.Name) }) {
			continue
		}
		if !p.Print || !pattern.Exact() {
			return nil, noMatch(pattern)
		}
		name, err := match.ParseTable(pattern.String())
		if err != nil {
			return nil, err
		}
		tables = append(tables, &source.Origin{Name: name})
		if p.db != nil {
			p.note("the login sees no table %s, so check its spelling", name)
		}
	}
	return tables, nil
}

func noMatch(pattern match.Pattern) *fault.Problem {
	return fault.Settings("%s matches no table that the login in LSNFLOW_SOURCE_URL can see", pattern).Fix("check the name and the database")
}

func namesInFull(patterns match.List, table *source.Origin) bool {
	return slices.ContainsFunc(patterns, func(pattern match.Pattern) bool { return pattern.Exact() && pattern.Table(table.Name) })
}
