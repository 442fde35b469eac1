package binlog

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"golang.org/x/sync/semaphore"

	"github.com/lsnflow/lsnflow/internal/source"
)

const (
	// heartbeat is how often an idle server says where its log ends.
	heartbeat = 500 * time.Millisecond
	// queuedEvents and queuedBytes bound what is received ahead of the reader.
	queuedEvents = 4096
	queuedBytes  = 8 << 20
)

// ErrUnserved matches the server's refusal to send its log from some place.
var ErrUnserved = errors.New("the server cannot send its binlog from that place")

// ErrAnonymous is the ErrUnserved for a transaction from before gtid_mode was ON. Each change of that begins a file.
var ErrAnonymous = fmt.Errorf("%w, as a transaction there has no GTID", ErrUnserved)

// Server says how to reach a binlog.
type Server struct {
	MariaDB                 bool
	Address, User, Password string
	// TLS is nil for a connection in the clear.
	TLS  *tls.Config
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// IdentitySQL selects one text, which Admit is given before anything is read.
	IdentitySQL string
	Admit       func(identity string) error
	// Arrived, if it is set, is called from another goroutine for each event but a heartbeat.
	Arrived func()
}

func (s Server) flavor() string {
	if s.MariaDB {
		return mysql.MariaDBFlavor
	}
	return mysql.MySQLFlavor
}

// dump is one connection, over which the server sends its log.
type dump struct {
	events  chan *replication.BinlogEvent
	room    *semaphore.Weighted
	arrived func()
	// life ends with the connection, and its cause says why.
	life  context.Context //nolint:containedctx // the library's goroutine has no other way to learn of the end
	close func()
}

// dumpAt begins at an offset, which holds on one server alone.
func (s Server) dumpAt(ctx context.Context, at source.BinlogOffset) (*dump, error) {
	return s.dump(ctx, func(syncer *replication.BinlogSyncer) (*replication.BinlogStreamer, error) {
		return syncer.StartSync(mysql.Position{Name: at.File, Pos: uint32(at.Byte)})
	})
}

// dumpAfter begins with the first transaction that a set lacks, for which the server searches a file.
func (s Server) dumpAfter(ctx context.Context, read Set) (*dump, error) {
	return s.dump(ctx, func(syncer *replication.BinlogSyncer) (*replication.BinlogStreamer, error) {
		return syncer.StartSyncGTID(read.gtids)
	})
}

// dump lasts until it is closed, or ctx ends.
func (s Server) dump(ctx context.Context, start func(*replication.BinlogSyncer) (*replication.BinlogStreamer, error)) (*dump, error) {
	life, end := context.WithCancelCause(ctx)
	d := &dump{events: make(chan *replication.BinlogEvent, queuedEvents), room: semaphore.NewWeighted(queuedBytes), arrived: s.Arrived, life: life}
	d.close = func() { end(nil) }
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		// MariaDB ends another reader of the same id.
		ServerID: 1<<31 | rand.Uint32(), Localhost: "lsnflow",
		Flavor: s.flavor(), Host: s.Address, User: s.User, Password: s.Password, TLSConfig: s.TLS, Dialer: s.dialOnce(life), Option: s.setUp,
		RawModeEnabled: true, DisableRetrySync: true, HeartbeatPeriod: heartbeat, EventCacheCount: 1, SynchronousEventHandler: d,
		Logger: slog.New(slog.DiscardHandler),
	})
	streamer, err := start(syncer)
	if err != nil {
		end(nil)
		syncer.Close()
		return nil, explain(err)
	}
	go func() {
		_, err := streamer.GetEvent(life) // the events go to HandleEvent
		end(explain(err))
		syncer.Close()
	}()
	return d, nil
}

// dialOnce refuses the library a second connection. It would KILL the first by its number, which after a failover is another's.
func (s Server) dialOnce(life context.Context) client.Dialer {
	var dialed atomic.Bool
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		if dialed.Swap(true) {
			return nil, net.ErrClosed
		}
		dialing, cancel := context.WithCancel(life)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		conn, err := s.Dial(dialing, "tcp", address)
		if err == nil {
			context.AfterFunc(life, func() { _ = conn.Close() })
		}
		return conn, err
	}
}

// setUp lets the server wait while Kafka holds the reader back.
func (s Server) setUp(conn *client.Conn) error {
	if _, err := conn.Execute("SET SESSION net_write_timeout = 3600"); err != nil {
		return err
	}
	result, err := conn.Execute(s.IdentitySQL)
	if err != nil {
		return err
	}
	identity, err := result.GetString(0, 0)
	if err != nil {
		return err
	}
	return s.Admit(identity)
}

// ErrDenied matches the server's refusal of a user who may not read the binlog.
var ErrDenied = errors.New("the user may not read the binlog")

func explain(err error) error {
	answer, answered := errors.AsType[*mysql.MyError](err)
	switch {
	case answered && answer.Code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG && strings.Contains(answer.Message, "anonymous transaction"):
		return ErrAnonymous
	case answered && answer.Code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return fmt.Errorf("%w: %s", ErrUnserved, answer.Message)
	case answered && (answer.Code == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR || answer.Code == mysql.ER_ACCESS_DENIED_ERROR):
		return fmt.Errorf("%w: %s", ErrDenied, answer.Message)
	}
	return fmt.Errorf("read the binlog: %w", err)
}

// HandleEvent implements replication.EventHandler.
func (d *dump) HandleEvent(e *replication.BinlogEvent) error {
	if err := d.room.Acquire(d.life, weight(e)); err != nil {
		return err
	}
	select {
	case d.events <- e:
		if d.arrived != nil && e.Header.EventType != replication.HEARTBEAT_EVENT {
			d.arrived()
		}
		return nil
	case <-d.life.Done():
		return d.life.Err()
	}
}

func weight(e *replication.BinlogEvent) int64 { return int64(min(len(e.RawData), queuedBytes)) }

// take returns nil if no event has arrived, unless it is to wait.
func (d *dump) take(ctx context.Context, wait bool) (*replication.BinlogEvent, error) {
	if len(d.events) > 0 {
		return d.release(<-d.events), nil
	}
	if !wait {
		return nil, context.Cause(d.life)
	}
	select {
	case e := <-d.events:
		return d.release(e), nil
	case <-d.life.Done():
		return nil, context.Cause(d.life)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (d *dump) release(e *replication.BinlogEvent) *replication.BinlogEvent {
	d.room.Release(weight(e))
	return e
}
