//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/go-sql-driver/mysql"

	"github.com/lsnflow/lsnflow/internal/dev/mysqld"
)

const binlogWriters = 6

// binlogKind is MySQL or MariaDB, as deploy/local-services.sh names them.
func binlogKind(flavor string) sourceKind {
	return sourceKind{
		name: flavor, writers: binlogWriters, cascades: true, takesUpLate: true,
		start:  func(ctx context.Context, c *campaign) (source, error) { return startPair(ctx, c, flavor) },
		polled: []polledTable{polledByTime("datetime(6)", "CURRENT_TIMESTAMP(6)"), polledByComparison},
		faults: []action{
			{"kill and restart the source", slowFault, atPair((*pair).restart)},
			{"kill the source, and fail over to its replica", slowFault, atPair((*pair).failOver)},
			{"switch over to the source's replica, under open connections", slowFault, atPair((*pair).switchOver)},
		},
		loadTable:    action{loadOfTable, operation, (*attempt).releaseBranch},
		schemaChange: []action{{"added column, revealed by a resync", operation, (*attempt).revealNote}},
		lacks:        []string{"slow-reads"},
	}
}

// pair is a primary and its replica, which trade places.
type pair struct {
	*writers
	// front is the one address that the workers have for the source.
	front *proxy

	// steady is locked by a fault until there is a primary again. It guards the roles.
	steady           sync.RWMutex
	primary, replica *node
}

// node is a server, with the campaign's own connections to it.
type node struct {
	*mysqld.Server
	pool *sql.DB
}

func startPair(ctx context.Context, c *campaign, flavor string) (source, error) {
	program, err := c.servers.script("program", flavor)
	if err != nil {
		return nil, err
	}
	// Any earlier line tells of the download.
	program = strings.TrimSpace(program)
	program = program[strings.LastIndex(program, "\n")+1:]
	p := new(pair)
	p.writers = newWriters(p, c)
	var (
		starting sync.WaitGroup
		errs     [2]error
	)
	starting.Go(func() { p.primary, errs[0] = startNode(ctx, program, filepath.Join(c.dir, flavor+"1")) })
	starting.Go(func() { p.replica, errs[1] = startNode(ctx, program, filepath.Join(c.dir, flavor+"2")) })
	starting.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return p, err
	}
	front, err := newProxy(sourceService, p.primary.Address, func([]byte) verdict { return deliver })
	if err != nil {
		return p, err
	}
	p.front = front
	go front.serve()
	if err := p.replica.Follow(ctx, p.primary.Server); err != nil {
		return p, err
	}
	return p, p.exec(ctx, "CREATE DATABASE dbo")
}

// startNode returns a server that loses no commit in a crash, and whose log has the text of each statement.
func startNode(ctx context.Context, program, home string) (*node, error) {
	if err := os.Mkdir(home, 0o700); err != nil {
		return nil, err
	}
	// MariaDB lacks the last option, and logs the texts by default.
	server, err := mysqld.Create(ctx, program, home,
		"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1", "--max-binlog-size=256K", "--loose-binlog-rows-query-log-events=ON")
	if err != nil {
		return nil, err
	}
	// The driver's log would tell of each connection that a kill breaks.
	config := mysql.NewConfig()
	config.User, config.Passwd, config.Addr, config.Logger = mysqld.User, mysqld.Password, server.Address, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	n := &node{server, sql.OpenDB(connector)}
	n.pool.SetMaxIdleConns(binlogWriters)
	return n, server.Start(ctx)
}

func (p *pair) url() string {
	p.steady.RLock()
	defer p.steady.RUnlock()
	address := p.primary.URL()
	address.Host, address.Path = p.front.address(), "/dbo"
	return address.String()
}

func (p *pair) db() *sql.DB {
	p.steady.RLock()
	defer p.steady.RUnlock()
	return p.primary.pool
}

// connect waits out a fault. The connection never leads to a server that has been replaced since.
func (p *pair) connect(ctx context.Context) (*sql.Conn, error) {
	p.steady.RLock()
	defer p.steady.RUnlock()
	return p.primary.pool.Conn(ctx)
}

func (p *pair) exec(ctx context.Context, statements ...string) error {
	p.steady.RLock()
	defer p.steady.RUnlock()
	return execAll(ctx, p.primary.pool, statements...)
}

// capture has nothing to do, since the binlog has every table.
func (*pair) capture(context.Context, string) error { return nil }

// close keeps the servers' logs.
func (p *pair) close() (err error) {
	p.open.Wait()
	if p.front != nil {
		p.front.close()
	}
	for _, n := range []*node{p.primary, p.replica} {
		if n != nil {
			n.pool.Close()
			n.Kill()
			err = errors.Join(err, os.RemoveAll(n.Data))
		}
	}
	return err
}

// releaseBranch adds a table. A pipeline with exclusions withholds it, as it does a new column, until a resync names it.
func (a *attempt) releaseBranch(ctx context.Context) error {
	if err := a.workload.addBranch(ctx); err != nil {
		return err
	}
	names := a.workload.tableNames()
	return a.release(ctx, names[len(names)-1])
}

func (a *attempt) revealNote(ctx context.Context) error {
	if err := a.workload.whilePaused(ctx, func(*model) error { return a.workload.addNote(ctx) }); err != nil {
		return err
	}
	return a.release(ctx, savings, "--reveal", "note")
}

// release waits until the producer has seen what is new, since a resync of an unknown name is refused.
func (a *attempt) release(ctx context.Context, table string, flags ...string) error {
	if err := a.awaitProgress(ctx); err != nil {
		return err
	}
	return a.resyncTable(ctx, table, flags...)
}
