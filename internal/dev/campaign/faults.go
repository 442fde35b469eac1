//go:build unix

package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"strings"
	"time"
)

type class int

const (
	quickFault class = iota
	slowFault        // the pipeline waits out a timeout or a server's start
	operation
	disturbing // it changes the pipeline's surroundings, and runs alone
)

// action is a kind of fault or operation.
type action struct {
	name  string
	class class
	do    func(*attempt, context.Context) error
}

// side picks a team.
type side func(*campaign) *team

func producers(c *campaign) *team { return c.producers }
func consumers(c *campaign) *team { return c.consumers }

var (
	killBroker = action{"kill a broker", slowFault, (*attempt).killBroker}

	coreFaults = []action{
		{"kill the producer before its commit", slowFault, killAt(producers, kafkaCommit, discard)},
		{"kill the consumer as it commits", slowFault, killAt(consumers, destinationCommit, loseReply)},
		{"freeze the consumer past a takeover, before its transaction", slowFault, deposeAt(consumers, destinationBegin)},
		{"freeze the producer past a takeover, before its commit", slowFault, deposeAt(producers, kafkaCommit)},
		{"kill and restart PostgreSQL", slowFault, (*attempt).restartPostgres},
		killBroker,
	}
	rareFaults = []action{
		{"kill the producer as it writes", slowFault, killAt(producers, kafkaWrite, deliver)},
		{"kill the producer as it commits", slowFault, killAt(producers, kafkaCommit, loseReply)},
		{"kill the consumer before its commit", slowFault, killAt(consumers, destinationCommit, discard)},
		{"freeze the consumer past a takeover, inside its transaction", slowFault, deposeAt(consumers, destinationCommit)},
		{"freeze the producer past a takeover, as it writes", slowFault, deposeAt(producers, kafkaWrite)},
		{"kill the spare producer", slowFault, (*attempt).killSpare},
	}
	quickFaults = []action{
		{"freeze a producer briefly", quickFault, pause(producers)},
		{"freeze a consumer briefly", quickFault, pause(consumers)},
		{"cut a producer from the source", quickFault, cut(producers, sourceService)},
		{"cut a producer from the brokers", quickFault, cut(producers, brokerService)},
		{"cut a consumer from the brokers", quickFault, cut(consumers, brokerService)},
		{"cut a consumer from the destination", quickFault, cut(consumers, destinationService)},
		{"cut the workers from the registry", quickFault, (*attempt).cutRegistry},
		{"lose the reply to a Kafka write", quickFault, lose(producers, kafkaWrite, loseReply)},
		{"lose the reply to a Kafka commit", quickFault, lose(producers, kafkaCommit, loseReply)},
		{"lose a Kafka commit", quickFault, lose(producers, kafkaCommit, discard)},
		{"lose the reply to a destination commit", quickFault, lose(consumers, destinationCommit, loseReply)},
		{"lose a destination commit", quickFault, lose(consumers, destinationCommit, discard)},
	}

	resync = action{"resync", operation, (*attempt).resync}
)

const loadOfTable = "load of a newly captured table"

// attempt is one try at an action. It counts only if it calls hit.
type attempt struct {
	*campaign
	action
	random *rand.Rand
	// crowded is true if another slow fault shares the round.
	crowded bool
}

func (a *attempt) hit(target string) {
	log.Printf("  %s: %s", a.name, target)
	a.tally.update(func(r *report) {
		if a.class == operation {
			r.Operations[a.name]++
			return
		}
		if a.class == disturbing {
			r.Disturbances[a.name+", "+a.consistency+" consistency"]++
			return
		}
		r.Faults++
		r.FaultsByKind[a.name]++
		r.FaultsByConsistency[a.consistency]++
	})
}

func (a *attempt) upTo(d time.Duration) time.Duration {
	return time.Duration(a.random.Int64N(int64(d)))
}

// victim returns a worker that has work, unless that one is frozen already.
func (a *attempt) victim(t *team) *worker {
	w, _ := t.active()
	if t == a.consumers && a.consistency == keyMode {
		w = t.workers[a.random.IntN(len(t.workers))]
	}
	if w.isFrozen() {
		return w.partner()
	}
	return w
}

// killAt kills the worker that reaches a moment, with the request still on its way, and times the takeover.
func killAt(of side, m moment, fate verdict) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		t := of(a.campaign)
		w, release := t.catch(ctx, m)
		if w == nil {
			return nil
		}
		killed, at := w.kill(), time.Now()
		if release(fate); !killed {
			return nil
		}
		a.hit(w.name)
		// Its replacement may find a server missing at first, which is an exit with code 1.
		w.proxies[registryService][0].cut(a.upTo(3 * time.Second))
		if err := a.awaitTakeover(ctx, t, at); err != nil {
			return err
		}
		name, took := t.role(), tenths(time.Since(at))
		if t == a.consumers {
			name += ", " + a.consistency + " consistency"
		}
		if a.crowded {
			name += ", beside another slow fault"
		}
		log.Printf("  takeover in %.1f s: %s", took, name)
		a.tally.update(func(r *report) { r.Takeovers[name] = append(r.Takeovers[name], took) })
		return nil
	}
}

// awaitTakeover waits for a worker to take the work. Workers that share partitions show it only by moving them all.
func (a *attempt) awaitTakeover(ctx context.Context, t *team, since time.Time) error {
	if t == a.consumers && a.consistency == keyMode {
		sleep(ctx, time.Second) // lets the victim's last commit land
		return a.awaitProgress(ctx)
	}
	return await(ctx, "another "+t.role()+" to take over", func() error {
		if w, at := t.active(); at.Before(since) {
			return fmt.Errorf("%s was the last to begin work", w.name)
		}
		return nil
	})
}

// deposeAt freezes the worker that reaches a moment until its successor has made progress. Its request then goes
// through, and for a while the brokers cannot tell it that it is deposed, so only fencing stands in its way.
func deposeAt(of side, m moment) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		w, release := of(a.campaign).catch(ctx, m)
		if w == nil {
			return nil
		}
		wake := w.freeze()
		if wake == nil {
			release(deliver)
			return nil
		}
		a.hit(w.name)
		// A transaction that is held up may let other requests by, so only later progress is the successor's.
		sleep(ctx, time.Second)
		// If the successor is frozen too, this worker must wake first.
		waiting, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		_ = a.awaitProgress(waiting) // the round's end waits again, and reports a pipeline that stands still
		for _, p := range w.proxies[brokerService] {
			p.delay(time.Second)
		}
		log.Printf("  %s wakes", w.name)
		release(deliver)
		wake()
		sleep(ctx, time.Second)
		return nil
	}
}

func (a *attempt) killSpare(context.Context) error {
	if active, _ := a.producers.active(); active.partner().kill() {
		a.hit(active.partner().name)
	}
	return nil
}

func pause(of side) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		w := a.victim(of(a.campaign))
		if wake := w.freeze(); wake != nil {
			a.hit(w.name)
			sleep(ctx, 200*time.Millisecond+a.upTo(1500*time.Millisecond))
			wake()
		}
		return nil
	}
}

// cut breaks a worker's connections to a service, and refuses new ones for a moment.
func cut(of side, s service) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		a.cutOff(ctx, s, a.upTo(800*time.Millisecond), a.victim(of(a.campaign)))
		return nil
	}
}

// cutRegistry lasts longer and takes in every worker, since only a session's start asks the registry.
func (a *attempt) cutRegistry(ctx context.Context) error {
	a.cutOff(ctx, registryService, a.upTo(2*time.Second), append(a.producers.workers[:2:2], a.consumers.workers...)...)
	return nil
}

func (a *attempt) cutOff(ctx context.Context, s service, outage time.Duration, workers ...*worker) {
	var names []string
	for _, w := range workers {
		broken := 0
		for _, p := range w.proxies[s] {
			broken += p.cut(outage)
		}
		if broken > 0 {
			names = append(names, w.name)
		}
	}
	if names != nil {
		a.hit(strings.Join(names, ", "))
	}
	sleep(ctx, outage)
}

// lose breaks the connection of the next request of a kind.
func lose(of side, m moment, fate verdict) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		if w, release := of(a.campaign).catch(ctx, m); w != nil {
			release(fate)
			a.hit(w.name)
		}
		return nil
	}
}

func (a *attempt) restartPostgres(ctx context.Context) error {
	if _, err := a.servers.script("kill", "postgres"); err != nil {
		return err
	}
	a.hit("postgres")
	return a.servers.launch(ctx, "postgres")
}

// killBroker does not wait for the broker's return: the pipeline must go on with the other two.
func (a *attempt) killBroker(ctx context.Context) error {
	name := fmt.Sprint("kafka", 1+a.random.IntN(brokerCount))
	if _, err := a.servers.script("kill", name); err != nil {
		return err
	}
	a.hit(name)
	outage := a.upTo(8 * time.Second)
	a.brokerBack.Go(func() {
		if !sleep(ctx, outage) {
			return
		}
		err := a.servers.launch(ctx, name)
		if err == nil {
			err = await(ctx, name+" to catch up", func() error { return a.servers.inSync(ctx) })
		}
		if err != nil {
			a.fail(err)
			return
		}
		log.Printf("  %s is back in sync", name)
	})
	return nil
}

func atSource(change func(*workload, context.Context) error) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		err := change(a.workload, ctx)
		if err == nil {
			a.hit("source")
		}
		return err
	}
}

func (a *attempt) resync(ctx context.Context) error {
	return a.resyncTable(ctx, a.workload.tableToResync(a.random))
}

func (a *attempt) resyncTable(ctx context.Context, table string, flags ...string) error {
	err := a.runCommand(ctx, append([]string{"resync", "dbo." + table}, flags...)...)
	if err == nil {
		a.hit(table)
	}
	return err
}
