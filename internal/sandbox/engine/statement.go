package engine

import (
	"cmp"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

func (s *Session) runBatch(statements []syntax.Statement) {
	s.runAll(statements)
	s.returned = false
}

func (s *Session) runAll(statements []syntax.Statement) {
	for _, statement := range statements {
		if s.run(statement); s.returned {
			return
		}
	}
}

func (s *Session) run(statement syntax.Statement) {
	s.line = cmp.Or(statement.Line(), s.line)
	switch statement := statement.(type) {
	case *syntax.Block:
		s.runAll(statement.Body)
	case *syntax.If:
		branch := statement.Else
		s.atomically(func() {
			if s.constant(statement.Condition).holds() {
				branch = statement.Then
			}
		})
		if branch != nil {
			s.run(branch)
		}
	case *syntax.Exec:
		args := make([]Parameter, len(statement.Args))
		for i, arg := range statement.Args {
			e := s.constant(arg.Value)
			args[i] = Parameter{arg.Name, e.typ, e.eval()}
		}
		s.call(statement.Procedure, args)
	default:
		s.counted(func() int64 { return s.execute(statement) })
	}
}

// counted sends a statement's count after the commit, so a slow client holds no lock.
func (s *Session) counted(statement func() int64) {
	rows := int64(-1)
	s.atomically(func() { rows = statement() })
	if rows >= 0 && s.noCount {
		s.out.Done(NoCount)
	} else if rows >= 0 {
		s.out.Done(rows)
	}
}

// execute runs a simple statement and returns its row count, or -1 if it has none.
func (s *Session) execute(statement syntax.Statement) int64 {
	switch statement := statement.(type) {
	case *syntax.Query:
		return s.send(s.compileQuery(statement, nil))
	case *syntax.Insert:
		return s.insert(statement)
	case *syntax.InsertBulk:
		s.tx.mustFind(statement.Table)
		s.bulk = statement
	case *syntax.Modify:
		return s.modify(statement)
	case *syntax.CreateTable:
		s.createTable(statement)
	case *syntax.CreateType:
		s.createType(statement)
	case *syntax.Grant:
		s.grant(statement)
	case *syntax.AlterTable:
		s.alterTable(statement)
	case *syntax.SwitchRows:
		s.switchRows(statement)
	case *syntax.AlterIndex:
		s.alterIndex(statement)
	case *syntax.CreateFunction:
		s.createFunction(statement)
	case *syntax.CreatePolicy:
		s.createPolicy(statement)
	case *syntax.CreatePartitionFunction:
		s.createPartitionFunction(statement)
	case *syntax.CreatePartitionScheme:
		s.createPartitionScheme(statement)
	case *syntax.AlterPartitionFunction:
		s.alterPartitionFunction(statement)
	case *syntax.DefineView:
		s.defineView(statement)
	case *syntax.DefineTrigger:
		s.defineTrigger(statement)
	case *syntax.SwitchTrigger:
		s.switchTrigger(statement)
	case *syntax.AlterDatabase:
		s.alterDatabase(statement)
	case *syntax.Print:
		s.out.Print(s.constant(statement.Text).to(textType, false).eval().S)
	case *syntax.TrackTable:
		s.trackTable(statement)
	case *syntax.Command:
		s.command(statement)
	case *syntax.SetOption:
		for _, option := range statement.Options {
			s.setOption(option, statement)
		}
	case *syntax.Declare:
		s.variables[fold(statement.Name)] = &Parameter{Type: statement.Type}
		if statement.Value != nil {
			s.variable(statement.Name).assign(s.constant(statement.Value))
		}
	}
	return -1
}

func (s *Session) command(c *syntax.Command) {
	switch c.Verb {
	case "RETURN":
		s.returned = true
	case "DROP VIEW":
		s.dropView(c)
	case "DROP TRIGGER":
		s.dropTrigger(c)
	case "BEGIN", "COMMIT", "SAVE", "ROLLBACK", "ROLLBACK TO":
		s.transactionCommand(c)
	case "CREATE SCHEMA":
		s.createSchema(c.Name.Object)
	case "CREATE LOGIN", "DROP LOGIN":
		s.changeLogin(c)
	case "CREATE USER":
		s.createUser(user{c.Name.Object, s.server.mustLogin(c.Argument)})
	case "RECONFIGURE":
		s.requireSysadmin(5812)
		s.server.textReplSizeInUse.Store(s.server.textReplSize.Load())
	case "DROP TABLE":
		s.dropTable(c)
	case "DROP SECURITY POLICY":
		s.dropPolicy(c.Name)
	case "DROP PROCEDURE", "DROP PROC", "DROP SEQUENCE", "DROP SYNONYM", "DROP FUNCTION", "DROP TYPE", "DROP SCHEMA":
		s.dropAbsent(c)
	case "TRUNCATE TABLE":
		s.truncate(c.Name)
	default:
		s.databaseCommand(c)
	}
}

func (s *Session) send(q *query) (rows int64) {
	if s.out.Columns(q.columns); s.formatOnly {
		return 0
	}
	s.awaitRelease()
	for row := range q.rows {
		s.checkCancelled()
		s.out.Row(row)
		rows++
		s.failing.raiseAt(rows)
	}
	return rows
}

func (s *Session) variable(name string) *Parameter {
	v := s.variables[fold(name)]
	if v == nil {
		value.Raise(137, "Must declare the scalar variable \"%s\".", name)
	}
	return v
}

// assign converts implicitly, but cuts a long string without an error.
func (p *Parameter) assign(e *expr) {
	value.Converter(e.typ, p.Type, false)
	p.Value = e.to(p.Type, true).eval()
}
