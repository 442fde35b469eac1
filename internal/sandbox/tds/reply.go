package tds

import (
	"net"

	"github.com/lsnflow/lsnflow/internal/sandbox/engine"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// Tokens.
const (
	returnStatusToken = 0x79
	columnsToken      = 0x81
	errorToken        = 0xaa
	infoToken         = 0xab
	loginAckToken     = 0xad
	rowToken          = 0xd1
	environmentToken  = 0xe3
	doneToken         = 0xfd
	doneProcToken     = 0xfe
	doneInProcToken   = 0xff
)

// Bits of a done token's status.
const (
	doneMore      = 0x01
	doneError     = 0x02
	doneCount     = 0x10
	doneAttention = 0x20
)

// Kinds of environment change.
const (
	databaseChange   = 1
	packetSizeChange = 4
	collationChange  = 7
	beginChange      = 8
	commitChange     = 9
	rollbackChange   = 10
	resetChange      = 18
)

// flushSize is how much of a long reply is written at a time.
const flushSize = 64 << 10

// reply turns a session's output into tokens, and tokens into packets.
type reply struct {
	conn       net.Conn
	packetSize int
	tokens     []byte
	packets    []byte
	encoders   []encoder

	inProcedure bool
	failed      bool
	lastDone    int // where the tokens end if a batch's done token is the last of them
	transaction int64
}

func (r *reply) Columns(columns []engine.Column) {
	r.tokens = le.AppendUint16(append(r.tokens, columnsToken), uint16(len(columns)))
	r.encoders = r.encoders[:0]
	for _, c := range columns {
		const nullable = 1
		info, encode := describe(c.Type)
		r.tokens = appendText(append(append(r.tokens, 0, 0, 0, 0, nullable, 0), info...), c.Name, 1)
		r.encoders = append(r.encoders, encode)
	}
}

func (r *reply) Row(row []value.Value) {
	tokens := append(r.tokens, rowToken)
	for i, encode := range r.encoders {
		tokens = encode(tokens, row[i])
	}
	if r.tokens = tokens; len(tokens) >= flushSize {
		r.flush(false)
	}
}

func (r *reply) Done(rows int64) {
	if rows == engine.NoCount {
		r.statementDone(0, 0)
	} else {
		r.statementDone(doneCount, rows)
	}
}

func (r *reply) Fail(err *value.Error) {
	severity := byte(16)
	if err.Number == engine.LoginFailed {
		severity = 14
	}
	r.message(errorToken, severity, err)
	r.failed = true
	r.statementDone(doneError, 0)
}

func (r *reply) Print(text string) { r.message(infoToken, 0, &value.Error{Message: text}) }

func (r *reply) message(token, severity byte, m *value.Error) {
	body := appendText(append(appendUint(nil, int64(m.Number), 4), 1, severity), m.Message[:min(len(m.Message), 4000)], 2)
	r.sized(token, appendUint(appendText(appendText(body, engine.ServerName, 1), "", 1), int64(max(m.Line, 1)), 4))
}

func (r *reply) DatabaseChanged(name string) {
	r.sized(environmentToken, append(appendText([]byte{databaseChange}, name, 1), 0))
}

func (r *reply) TransactionBegan() {
	r.transaction++
	r.sized(environmentToken, append(appendUint([]byte{beginChange, 8}, r.transaction, 8), 0))
}

func (r *reply) TransactionEnded(committed bool) {
	change := byte(rollbackChange)
	if committed {
		change = commitChange
	}
	r.sized(environmentToken, appendUint([]byte{change, 0, 8}, r.transaction, 8))
}

func (r *reply) sized(token byte, body []byte) {
	r.tokens = append(le.AppendUint16(append(r.tokens, token), uint16(len(body))), body...)
}

const doneSize = 13

func (r *reply) done(token, status byte, rows int64) {
	r.tokens = appendUint(append(r.tokens, token, status, 0, 0, 0), rows, 8)
}

func (r *reply) statementDone(status byte, rows int64) {
	if r.inProcedure {
		r.done(doneInProcToken, status|doneMore, rows)
		return
	}
	r.done(doneToken, status|doneMore, rows)
	r.lastDone = len(r.tokens)
}

// finish ends the reply with a done token that promises no more, and sends it.
func (r *reply) finish() {
	switch {
	case r.inProcedure && r.failed:
		r.done(doneProcToken, doneError, 0)
	case r.inProcedure:
		r.tokens = append(r.tokens, returnStatusToken, 0, 0, 0, 0)
		r.done(doneProcToken, 0, 0)
	case r.lastDone > 0 && r.lastDone == len(r.tokens):
		r.tokens[r.lastDone-doneSize+1] &^= doneMore
	default:
		r.done(doneToken, 0, 0)
	}
	r.inProcedure, r.failed = false, false
	r.flush(true)
}

// flush sends the tokens that fill packets, and the rest too if they are the last.
func (r *reply) flush(last bool) {
	rest, room := r.tokens, r.packetSize-headerSize
	r.packets = r.packets[:0]
	send := func(status byte, n int) {
		size := n + headerSize
		r.packets = append(append(r.packets, replyPacket, status, byte(size>>8), byte(size), 0, 0, 0, 0), rest[:n]...)
		rest = rest[n:]
	}
	for len(rest) > room {
		send(0, room)
	}
	if last {
		send(lastPacket, len(rest))
	}
	r.tokens, r.lastDone = append(r.tokens[:0], rest...), 0
	if _, err := r.conn.Write(r.packets); err != nil {
		_ = r.conn.Close() // the connection's reader then cancels the request
	}
}
