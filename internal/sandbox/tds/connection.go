// Package tds serves an engine over TDS 7.4, SQL Server's wire protocol, without TLS.
package tds

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"
	"runtime/debug"
	"strconv"
	"sync/atomic"

	"github.com/lsnflow/lsnflow/internal/sandbox/engine"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// Server holds what all connections share.
type Server struct {
	Engine   *engine.Server
	Requests atomic.Int64 // batches, RPCs and transaction requests
}

type connection struct {
	server  *Server
	in      *bufio.Reader
	out     *reply
	session *engine.Session
}

// request is a message with the context that an attention or a disconnect ends.
type request struct {
	message
	ctx context.Context
}

// Serve talks to one client until either side closes the connection, and then
// rolls back what the client left open.
func (s *Server) Serve(conn net.Conn) {
	defer conn.Close()
	c := &connection{server: s, in: bufio.NewReader(conn), out: &reply{conn: conn, packetSize: defaultPacketSize}}
	if !c.handshake() {
		return
	}
	defer c.session.Close()
	requests := make(chan request, 1)
	go c.receive(requests)
	for r := range requests {
		c.serve(r)
	}
}

func (c *connection) receive(requests chan<- request) {
	defer close(requests)
	cancel := func() {}
	for {
		m, err := readMessage(c.in)
		if cancel(); err != nil { // a client sends nothing but an attention during a request
			return
		}
		ctx, cancelNext := context.WithCancel(context.Background())
		cancel = cancelNext
		requests <- request{m, ctx}
	}
}

func (c *connection) serve(r request) {
	if r.kind == attentionPacket {
		c.out.done(doneToken, doneAttention, 0)
		c.out.flush(true)
		return
	}
	defer c.out.finish()
	defer func() {
		// A defect of the stand-in fails the request, not the process that embeds it.
		if cause := recover(); cause != nil {
			c.session.Reset()
			c.out.Fail(&value.Error{Number: 3624, Message: fmt.Sprintf("The stand-in failed: %v\n%s", cause, debug.Stack())})
		}
	}()
	if r.status&ignoreMessage != 0 {
		return
	}
	c.server.Requests.Add(1)
	if r.status&resetConnection != 0 {
		c.session.Reset()
		c.out.sized(environmentToken, []byte{resetChange, 0, 0})
	}
	if err := value.Catch(func() { c.dispatch(r) }); err != nil {
		c.out.Fail(err)
	}
}

func (c *connection) dispatch(r request) {
	body := &reader{r.body}
	switch r.kind {
	case batchPacket:
		body.skipHeaders()
		c.session.Run(r.ctx, value.DecodeUTF16(body.rest))
	case rpcPacket:
		c.out.inProcedure = true
		procedure, args := body.rpc()
		c.session.Call(r.ctx, procedure, args)
	case bulkPacket:
		columns := body.bulkColumns()
		c.session.Load(r.ctx, columns, body.bulkRows(columns))
	case transactionPacket:
		c.session.Run(r.ctx, body.transactionRequest())
	default:
		value.Raise(value.Unsupported, "The stand-in does not know TDS packets of type %d.", r.kind)
	}
}

func (r *reader) rpc() (procedure string, args []engine.Parameter) {
	const byNumber, executeSQL, outputParameter = 0xffff, 10, 1
	r.skipHeaders()
	if size := r.uint(2); size != byNumber {
		procedure = value.DecodeUTF16(r.bytes(2 * size))
	} else if procedure = strconv.Itoa(r.uint(2)); procedure == strconv.Itoa(executeSQL) {
		procedure = "sp_executesql"
	}
	r.uint(2) // option flags
	for len(r.rest) > 0 {
		name := r.text(1)
		if r.uint(1)&outputParameter != 0 {
			value.Raise(value.Unsupported, "The stand-in has no output parameters.")
		}
		t := r.typeInfo()
		args = append(args, engine.Parameter{Name: name, Type: t, Value: r.value(t)})
	}
	return procedure, args
}

// transactionRequest returns the T-SQL that does what the request asks.
func (r *reader) transactionRequest() string {
	const begin, commit, rollback, beginAnother = 5, 7, 8, 1
	r.skipHeaders()
	kind := r.uint(2)
	if kind == begin {
		const readCommitted = 2
		if r.uint(1) > readCommitted {
			value.Raise(value.Unsupported, "The stand-in has no isolation level above READ COMMITTED.")
		}
		return "BEGIN TRANSACTION"
	}
	sql, ok := map[int]string{commit: "COMMIT", rollback: "ROLLBACK"}[kind]
	if !ok {
		raiseMalformed()
	}
	if r.text(1); r.uint(1)&beginAnother != 0 {
		sql += "; BEGIN TRANSACTION"
	}
	return sql
}

// preloginReply lists the version (16.0) and that encryption is not supported.
var preloginReply = []byte{0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xff, 16, 0, 0, 0, 0, 0, 2}

func (c *connection) handshake() bool {
	m, err := readMessage(c.in)
	if err != nil || m.kind != preloginPacket {
		return false
	}
	c.out.tokens = append(c.out.tokens, preloginReply...)
	c.out.flush(true)
	if m, err = readMessage(c.in); err != nil || m.kind != loginPacket {
		return false
	}
	packetSize := defaultPacketSize
	refusal := value.Catch(func() { packetSize = c.login(m.body) })
	if refusal != nil {
		c.out.Fail(refusal)
	}
	c.out.finish()
	c.out.packetSize = packetSize
	return refusal == nil
}

// login answers a LOGIN7 message, and returns the packet size agreed on.
func (c *connection) login(body []byte) int {
	const packetSizeAt, userAt, passwordAt, databaseAt = 8, 40, 44, 68
	from := func(offset int) *reader {
		r := &reader{body}
		r.bytes(offset)
		return r
	}
	field := func(at int) []byte {
		r := from(at)
		return from(r.uint(2)).bytes(2 * r.uint(2))
	}
	password := field(passwordAt)
	for i, b := range password {
		b ^= 0xa5
		password[i] = b<<4 | b>>4
	}
	user, database := value.DecodeUTF16(field(userAt)), value.DecodeUTF16(field(databaseAt))
	c.session = c.server.Engine.Connect(user, value.DecodeUTF16(password), cmp.Or(database, "master"), c.out)

	size := defaultPacketSize
	if asked := from(packetSizeAt).uint(4); asked != 0 {
		size = min(max(asked, 512), 32767)
	}
	c.out.sized(environmentToken, append(appendCollation([]byte{collationChange, 5}, value.Of(value.VarChar)), 0))
	c.out.sized(loginAckToken, append(appendText([]byte{1, 0x74, 0, 0, 4}, engine.Version, 1), 16, 0, 0, 0))
	c.out.sized(environmentToken, appendText(appendText([]byte{packetSizeChange}, strconv.Itoa(size), 1), strconv.Itoa(defaultPacketSize), 1))
	return size
}
