//go:build unix

package main

import (
	"context"
	"fmt"
	"time"
)

// commitTime is about how long the server takes over a commit.
const commitTime = 3 * time.Millisecond

func atPair(fault func(*pair, context.Context, *attempt) error) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error { return fault(a.servers.source.(*pair), ctx, a) }
}

// crash kills the primary as writers commit, and then runs mend before anything connects again.
func (p *pair) crash(ctx context.Context, a *attempt, mend func() error) error {
	select {
	case <-p.committing:
	case <-time.After(trapPatience):
	case <-ctx.Done():
		return nil
	}
	time.Sleep(a.upTo(commitTime))
	p.steady.Lock()
	defer p.steady.Unlock()
	p.primary.Kill()
	p.front.cut(time.Hour)
	a.hit(p.primary.Address)
	if err := mend(); err != nil {
		return err
	}
	p.front.redirect(p.primary.Address)
	return nil
}

func (p *pair) restart(ctx context.Context, a *attempt) error {
	return p.crash(ctx, a, func() error { return p.primary.Start(ctx) })
}

// failOver loses nothing: the dead primary comes back for the replica alone, which takes the rest of its log.
func (p *pair) failOver(ctx context.Context, a *attempt) error {
	return p.crash(ctx, a, func() error {
		if err := p.primary.Start(ctx); err != nil {
			return err
		}
		return p.tradePlaces(ctx)
	})
}

// switchOver breaks no connection, so the producer's old ones lead to what is now the replica.
func (p *pair) switchOver(ctx context.Context, a *attempt) error {
	return a.workload.whilePaused(ctx, func(*model) error {
		p.steady.Lock()
		defer p.steady.Unlock()
		if err := p.tradePlaces(ctx); err != nil {
			return err
		}
		p.front.redirect(p.primary.Address)
		a.hit(p.primary.Address)
		return nil
	})
}

// tradePlaces needs a primary to which nothing writes.
func (p *pair) tradePlaces(ctx context.Context) error {
	want, err := p.primary.logged(ctx)
	if err != nil {
		return err
	}
	if err := await(ctx, "the replica to catch up", func() error {
		got, err := p.replica.logged(ctx)
		if err == nil && got != want {
			err = fmt.Errorf("it has %s of %s", got, want)
		}
		return err
	}); err != nil {
		return err
	}
	if err := p.replica.Promote(ctx); err != nil {
		return err
	}
	p.primary, p.replica = p.replica, p.primary
	return p.replica.Follow(ctx, p.primary.Server)
}

func (n *node) logged(ctx context.Context) (gtids string, err error) {
	variable := "gtid_executed"
	if n.MariaDB {
		variable = "gtid_binlog_pos"
	}
	err = n.pool.QueryRowContext(ctx, "SELECT @@GLOBAL."+variable).Scan(&gtids)
	return gtids, err
}
