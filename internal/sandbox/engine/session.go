package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// Column describes a column of a result.
type Column struct {
	Name string
	Type value.Type
}

// Parameter is a named, typed value: an argument or a variable.
type Parameter struct {
	Name  string
	Type  value.Type
	Value value.Value
}

// Output receives what a session has to tell its client.
type Output interface {
	Columns([]Column)
	Row([]value.Value) // the slice is reused
	Done(rows int64)   // or NoCount
	Fail(*value.Error)
	Print(text string)
	DatabaseChanged(name string)
	TransactionBegan()
	TransactionEnded(committed bool)
}

// NoCount ends a statement under SET NOCOUNT ON.
const NoCount = -1

// Session is one connection's state. It serves one request at a time.
type Session struct {
	server *Server
	out    Output
	login  *login
	home   *database
	tx     *transaction // never nil; at depth zero it lasts one statement
	depth  int          // @@TRANCOUNT
	frame

	temporary        map[string]*table
	temporaryAtBegin map[string]*table // what a rollback returns to
	bulk             *syntax.InsertBulk

	ctx      context.Context // of the current request
	steps    int
	rowsRead int64 // from users' tables, and not yet added to the server's count
	// held and failing are the faults of the current request, or nil.
	held    *Hold
	failing *statementFault

	nested   int     // how many views and triggers are running
	firing   *firing // the innermost trigger, or nil
	doomed   bool    // a trigger has failed in this request
	returned bool    // RETURN has ended the current batch
	late     *LateTransaction
}

// frame is what a trigger or sp_executesql may change only until it returns.
type frame struct {
	variables map[string]*Parameter
	line      int // of the statement that is running

	lockTimeout    time.Duration
	xactAbort      bool
	formatOnly     bool
	noCount        bool
	identityInsert syntax.Name
	// Scripts turn these off and on again. The stand-in refuses only what would then behave differently.
	noPadding, noANSINulls, noQuotedNames bool
}

// LoginFailed is the number of the error for a wrong user or password.
const LoginFailed = 18456

// Connect opens a session in a database, or raises the refusal.
func (s *Server) Connect(user, password, name string, out Output) *Session {
	session := &Session{server: s, out: out, login: s.login(user), home: s.database(name)}
	if session.login == nil || session.login.password != password {
		value.Raise(LoginFailed, "Login failed for user '%s'.", user)
	}
	if session.home == nil || !session.mayEnter(session.home) {
		value.Raise(4060, "Cannot open database \"%s\" requested by the login. The login failed.", name)
	}
	session.begin(session.home)
	session.Reset()
	return session
}

// Reset rolls back, and returns the session to how it was after login.
func (s *Session) Reset() {
	s.rollback()
	s.frame, s.temporary = frame{lockTimeout: noTimeout}, map[string]*table{}
	s.use(s.home)
}

// Close rolls back without a word to the client.
func (s *Session) Close() { s.tx.release() }

// Run runs a batch.
func (s *Session) Run(ctx context.Context, sql string) {
	s.request(ctx, func() {
		s.meetFaults(sql)
		s.runBatch(syntax.Parse(sql))
	})
}

// Call runs a procedure that the client named in an RPC.
func (s *Session) Call(ctx context.Context, procedure string, args []Parameter) {
	s.request(ctx, func() { s.call(parseName(procedure), args) })
}

func (s *Session) request(ctx context.Context, serve func()) {
	s.ctx, s.variables, s.doomed = ctx, map[string]*Parameter{}, false
	err := value.Catch(serve)
	s.server.rowsRead.Add(s.rowsRead)
	s.rowsRead = 0
	s.held, s.failing = nil, nil
	if err == nil {
		return
	}
	if err.Number != cancelled {
		s.fail(err)
	}
	if s.xactAbort || s.doomed || slices.Contains(abortsTransaction, err.Number) {
		s.rollback()
	}
}

const cancelled = 3617

func raiseCancelled() { value.Raise(cancelled, "The request was cancelled.") }

// An error ends its batch and leaves the transaction open, unless listed here.
var (
	endsStatementOnly = []int{242, 515, 544, 545, 547, 1222, 2601, 2627, 2628, 3701, 3902, 3903, 8115, 8134}
	abortsTransaction = []int{241, 245, 8114, 8169}
)

// step notices a cancelled request now and then.
func (s *Session) step() {
	if s.steps++; s.steps%256 == 0 && s.ctx.Err() != nil {
		raiseCancelled()
	}
}

// atomically runs a statement that takes effect wholly or not at all.
func (s *Session) atomically(statement func()) {
	if s.ctx.Err() != nil {
		raiseCancelled()
	}
	err := s.tx.attempt(statement)
	if s.depth == 0 {
		s.tx.commit()
		s.begin(s.tx.db)
	}
	if err == nil {
		return
	}
	if s.xactAbort || s.doomed || !slices.Contains(endsStatementOnly, err.Number) {
		panic(err)
	}
	s.fail(err)
}

func (s *Session) fail(err *value.Error) {
	s.out.Fail(&value.Error{Number: err.Number, Message: err.Message, Line: cmp.Or(err.Line, s.line)})
}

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

func (s *Session) send(q *query) (rows int64) {
	if s.out.Columns(q.columns); s.formatOnly {
		return 0
	}
	s.awaitRelease()
	for row := range q.rows {
		if s.ctx.Err() != nil {
			raiseCancelled()
		}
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

// standingOptions are the settings that the stand-in always has.
var standingOptions = []string{"ANSI_WARNINGS ON", "ARITHABORT ON", "CONCAT_NULL_YIELDS_NULL ON", "ANSI_NULL_DFLT_ON ON", "NUMERIC_ROUNDABORT OFF",
	"IMPLICIT_TRANSACTIONS OFF", "NOEXEC OFF", "ROWCOUNT 0", "DATEFORMAT MDY", "LANGUAGE US_ENGLISH", "LANGUAGE ENGLISH"}

func (s *Session) setOption(option string, set *syntax.SetOption) {
	on := set.Setting == "ON"
	isSwitch := on || set.Setting == "OFF"
	number, err := strconv.Atoi(set.Setting)
	whenOn := map[string]*bool{"XACT_ABORT": &s.xactAbort, "FMTONLY": &s.formatOnly, "NOCOUNT": &s.noCount}[option]
	whenOff := map[string]*bool{"ANSI_PADDING": &s.noPadding, "ANSI_NULLS": &s.noANSINulls, "QUOTED_IDENTIFIER": &s.noQuotedNames}[option]
	switch {
	case whenOn != nil && isSwitch:
		*whenOn = on
	case whenOff != nil && isSwitch:
		*whenOff = !on
	case option == "LOCK_TIMEOUT" && err == nil:
		s.lockTimeout = time.Duration(number) * time.Millisecond
	case option == "IDENTITY_INSERT" && isSwitch:
		s.setIdentityInsert(set.Table, on)
	case option == "DEADLOCK_PRIORITY" && (err == nil || slices.Contains([]string{"LOW", "NORMAL", "HIGH"}, set.Setting)): // one writer cannot deadlock
	case !slices.Contains(standingOptions, option+" "+set.Setting):
		value.Refuse("SET %s %s", option, set.Setting)
	}
}

func (s *Session) command(c *syntax.Command) {
	s.checkEnding(c.Verb)
	switch c.Verb {
	case "RETURN":
		s.returned = true
	case "DROP VIEW":
		s.dropView(c)
	case "DROP TRIGGER":
		s.dropTrigger(c)
	case "BEGIN":
		if s.depth++; s.depth == 1 {
			s.temporaryAtBegin = maps.Clone(s.temporary)
			s.out.TransactionBegan()
		}
	case "COMMIT":
		if s.depth == 0 {
			value.Raise(3902, "The COMMIT TRANSACTION request has no corresponding BEGIN TRANSACTION.")
		}
		if s.depth--; s.depth == 0 {
			s.tx.commit()
			s.begin(s.tx.db)
			s.out.TransactionEnded(true)
		}
	case "SAVE TRANSACTION", "SAVE TRAN":
		if s.depth == 0 {
			value.Raise(628, "Cannot issue SAVE TRANSACTION when there is no active transaction.")
		}
		s.tx.savepoints = append(s.tx.savepoints, s.tx.mark(c.Name.Object))
	case "ROLLBACK", "ROLLBACK TO":
		if s.depth == 0 {
			value.Raise(3903, "The ROLLBACK TRANSACTION request has no corresponding BEGIN TRANSACTION.")
		}
		if c.Verb == "ROLLBACK" {
			s.rollback()
		} else {
			s.tx.rollBackTo(c.Name.Object)
		}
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

func (s *Session) databaseCommand(c *syntax.Command) {
	if c.Verb != "USE" {
		s.requireSysadmin(262)
	}
	switch db := s.server.database(c.Name.Object); {
	case s.depth > 0:
		value.Raise(226, "%s statement not allowed within multi-statement transaction.", c.Verb)
	case c.Verb == "CREATE DATABASE":
		s.server.createDatabase(c.Name.Object)
	case db == nil && c.IfExists:
	case db == nil:
		value.Raise(911, "Database '%s' does not exist. Make sure that the name is entered correctly.", c.Name)
	case !s.mayEnter(db):
		value.Raise(916, "The server principal \"%s\" is not able to access the database \"%s\" under the current security context.", s.login.name, db.name)
	case c.Verb == "USE":
		s.use(db)
	case db == s.tx.db || db.name == "master":
		value.Raise(3702, "Cannot drop database \"%s\" because it is currently in use.", db.name)
	default:
		s.server.dropDatabase(db)
	}
}

// alterDatabase works in the database that it names, and then returns to the session's.
func (s *Session) alterDatabase(node *syntax.AlterDatabase) {
	switch db := s.server.database(cmp.Or(node.Database, s.tx.db.name)); {
	case s.depth > 0:
		value.Raise(226, "ALTER DATABASE statement not allowed within multi-statement transaction.")
	case db == nil || !s.login.sysadmin && node.Tracking == nil:
		value.Raise(5011, "User does not have permission to alter database '%s', or the database does not exist.", node.Database)
	case node.Lacking != "":
		value.Refuse("ALTER DATABASE SET %s", node.Lacking)
	case node.Tracking != nil:
		defer s.begin(s.tx.db)
		s.begin(db)
		s.atomically(func() { s.trackDatabase(node.Tracking) })
	}
}

func (s *Session) use(db *database) {
	s.begin(db)
	s.out.DatabaseChanged(db.name)
}

func (s *Session) begin(db *database) {
	s.tx = db.begin()
	s.tx.temporary = s.temporary
}

func (s *Session) rollback() {
	s.tx.release()
	if s.depth > 0 {
		s.depth, s.temporary = 0, s.temporaryAtBegin
		s.out.TransactionEnded(false)
	}
	s.begin(s.tx.db)
}

// hold takes a lock until the transaction ends. Only a sysadmin changes a database.
func (s *Session) hold(l lock) {
	if !s.login.sysadmin {
		value.Raise(229, "The permission to change database '%s' was denied.", s.tx.db.name)
	}
	if s.server.readOnly.Load() {
		value.Raise(3906, "Failed to update database \"%s\" because the database is read-only.", s.tx.db.name)
	}
	if !slices.Contains(s.tx.held, l) {
		l.acquire(s.ctx, s.lockTimeout)
		s.tx.held = append(s.tx.held, l)
		s.tx.refresh()
	}
}

// holdCapture takes the right to change the cdc schema. A lone statement that
// changes nothing else need not wait for the writer.
func (s *Session) holdCapture() {
	if s.depth > 0 {
		s.hold(s.tx.db.writer)
	}
	s.hold(s.tx.db.capture)
}

// holdFor takes the writer lock, unless the table is the session's own.
func (s *Session) holdFor(name syntax.Name) {
	if !isTemporary(name) {
		s.hold(s.tx.db.writer)
	}
}

// writable takes the locks for changing a table, and returns the table.
func (s *Session) writable(name syntax.Name) *table {
	s.holdFor(name)
	if t := s.tx.mustFind(name); t.view != nil {
		value.Raise(value.Unsupported, "The stand-in cannot change the view '%s', or change rows through it.", name)
	} else if t.system {
		s.holdCapture()
	}
	return s.tx.mustFind(name)
}
