package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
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

func (s *Session) checkCancelled() {
	if s.ctx.Err() != nil {
		value.Raise(cancelled, "The request was cancelled.")
	}
}

// An error ends its batch and leaves the transaction open, unless listed here.
var (
	endsStatementOnly = []int{242, 515, 544, 545, 547, 1222, 2601, 2627, 2628, 3701, 3902, 3903, 8115, 8134}
	abortsTransaction = []int{241, 245, 8114, 8169}
)

// step notices a cancelled request now and then.
func (s *Session) step() {
	if s.steps++; s.steps%256 == 0 {
		s.checkCancelled()
	}
}

// atomically runs a statement that takes effect wholly or not at all.
func (s *Session) atomically(statement func()) {
	s.checkCancelled()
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

// transactionCommand begins, marks or ends the client's transaction. A trigger may not end the one that it runs in.
func (s *Session) transactionCommand(c *syntax.Command) {
	switch {
	case c.Verb == "BEGIN":
		if s.depth++; s.depth == 1 {
			s.temporaryAtBegin = maps.Clone(s.temporary)
			s.out.TransactionBegan()
		}
	case c.Verb == "COMMIT" && s.firing != nil && s.depth == s.firing.depth:
		value.Raise(value.Unsupported, "The stand-in cannot commit a statement from its trigger.")
	case c.Verb == "COMMIT" && s.depth == 0:
		value.Raise(3902, "The COMMIT TRANSACTION request has no corresponding BEGIN TRANSACTION.")
	case c.Verb == "COMMIT":
		if s.depth--; s.depth == 0 {
			s.tx.commit()
			s.begin(s.tx.db)
			s.out.TransactionEnded(true)
		}
	case c.Verb == "SAVE" && s.depth == 0:
		value.Raise(628, "Cannot issue SAVE TRANSACTION when there is no active transaction.")
	case c.Verb == "SAVE":
		s.tx.savepoints = append(s.tx.savepoints, s.tx.mark(c.Name.Object))
	case s.depth == 0:
		value.Raise(3903, "The ROLLBACK TRANSACTION request has no corresponding BEGIN TRANSACTION.")
	case c.Verb == "ROLLBACK TO":
		s.tx.rollBackTo(c.Name.Object)
	case s.firing != nil:
		value.Raise(3609, "The transaction ended in the trigger. The batch has been aborted.")
	default:
		s.rollback()
	}
}
