//go:build unix

package main

import (
	"context"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	faultsPerRound = 7
	longestGap     = 500 * time.Millisecond
	// longRun is the least number of faults with which a run has every disturbance in each consistency.
	longRun = 100
)

// round is a burst of overlapping steps. The next one begins when the pipeline has moved on.
type round struct {
	consistency string
	steps       []step
	// disturbances follow the steps, one at a time. Their gaps are not used.
	disturbances []step
}

// step is a fault or an operation, which begins some time after the one before it.
type step struct {
	action
	gap  time.Duration
	seed uint64
}

// deck deals its actions in random order, each once before any comes again.
type deck struct {
	all, left []action
}

func (d *deck) deal(random *rand.Rand) action {
	if len(d.left) == 0 {
		d.left = slices.Clone(d.all)
	}
	at := random.IntN(len(d.left))
	dealt := d.left[at]
	d.left = slices.Delete(d.left, at, at+1)
	return dealt
}

// plan draws the schedule from the seed.
func plan(o options) []round {
	rounds := planFaults(o)
	random := rand.New(rand.NewPCG(o.seed, 3))
	consistencies := []string{o.mode}
	if o.mode == bothModes {
		consistencies = []string{transactionMode, keyMode}
	}
	o.disturbances = o.kind.possible(o.disturbances)
	if o.picked || o.faults >= longRun {
		for _, consistency := range consistencies {
			for _, at := range random.Perm(len(o.disturbances)) {
				rounds = addDisturbance(rounds, o.disturbances[at], consistency, random)
			}
		}
		return rounds
	}
	for turn, d := range sampleDisturbances(o.kind, random) {
		rounds = addDisturbance(rounds, d, consistencies[turn%len(consistencies)], random)
	}
	return rounds
}

// sampleDisturbances chooses for a short run: one upset of each group, and one stall, since a stall takes a minute.
func sampleDisturbances(kind sourceKind, random *rand.Rand) []disturbance {
	var sample []disturbance
	for _, at := range random.Perm(len(upsets)) {
		if !slices.ContainsFunc(sample, func(d disturbance) bool { return d.group == upsets[at].group }) {
			sample = append(sample, upsets[at])
		}
	}
	possible := kind.possible(stalls)
	return append(sample, possible[random.IntN(len(possible))])
}

// addDisturbance puts a disturbance after one of the rounds in a consistency, or in a new round if there is none.
func addDisturbance(rounds []round, d disturbance, consistency string, random *rand.Rand) []round {
	s := step{action: d.action(), seed: random.Uint64()}
	for _, at := range random.Perm(len(rounds)) {
		if rounds[at].consistency == consistency {
			rounds[at].disturbances = append(rounds[at].disturbances, s)
			return rounds
		}
	}
	return append(rounds, round{consistency: consistency, disturbances: []step{s}})
}

// planFaults has every core fault and every operation from 18 faults on.
func planFaults(o options) []round {
	if o.faults == 0 {
		return []round{{consistency: consistencyOf(o.mode, 0, 1)}}
	}
	random := rand.New(rand.NewPCG(o.seed, 1))
	rounds := make([]round, max(1, min(o.faults/3, len(coreFaults)), o.faults/faultsPerRound))
	add := func(at int, a action) {
		s := step{a, time.Duration(random.Int64N(int64(longestGap))), random.Uint64()}
		rounds[at].steps = slices.Insert(rounds[at].steps, random.IntN(len(rounds[at].steps)+1), s)
	}

	// Half the rounds of a long run have a slow fault, and some of those have two.
	slow := deck{all: slices.Concat(coreFaults, rareFaults), left: slices.Clone(coreFaults)}
	planned := 0
	for number, at := range random.Perm(len(rounds))[:max(min(len(rounds), len(coreFaults)), len(rounds)/2)] {
		first := slow.deal(random)
		add(at, first)
		if planned++; number >= len(coreFaults) && number%4 == 0 {
			if second := slow.deal(random); second.name != first.name {
				add(at, second)
				planned++
			}
		}
	}
	// Every second round has a fault of the source too, if that has any.
	ofSource := deck{all: o.kind.faults}
	for at := 0; at < len(rounds) && len(ofSource.all) > 0; at += 2 {
		add(at, ofSource.deal(random))
		planned++
	}
	quick := deck{all: quickFaults}
	for ; planned < o.faults; planned++ {
		add(planned%len(rounds), quick.deal(random))
	}

	for at := range rounds {
		rounds[at].consistency = consistencyOf(o.mode, at, len(rounds))
		switch at % 8 {
		case 0:
			add(at, resync)
		case 1:
			add(at, o.kind.loadTable)
		}
	}
	// A step may come only when the pipeline has passed the one before.
	if steps := []int{len(rounds) / 2, len(rounds) * 3 / 4}; steps[0] < steps[1] {
		for i, step := range o.kind.schemaChange {
			add(steps[i], step)
		}
	}
	return rounds
}

// consistencyOf parts the rounds into an odd number of stretches, so that both ends are in transaction consistency.
func consistencyOf(mode string, round, rounds int) string {
	if mode != bothModes {
		return mode
	}
	stretches := 3 + rounds/20*2
	return []string{transactionMode, keyMode}[round*stretches/rounds%2]
}

func (c *campaign) playAll(ctx context.Context, rounds []round) error {
	for number, r := range rounds {
		log.Printf("round %d of %d, after %d faults", number+1, len(rounds), c.tally.faultsSoFar())
		if err := c.play(ctx, r); err != nil {
			return err
		}
	}
	// Faults that found nothing to hit are made up for.
	random, quick := rand.New(rand.NewPCG(c.seed, 2)), deck{all: quickFaults}
	for c.tally.faultsSoFar() < c.faults {
		r := round{consistency: c.consistency}
		for range min(faultsPerRound, c.faults-c.tally.faultsSoFar()) {
			r.steps = append(r.steps, step{quick.deal(random), longestGap / 2, random.Uint64()})
		}
		if err := c.play(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

func (c *campaign) play(ctx context.Context, r round) error {
	if r.consistency != c.consistency {
		c.consumers.stop()
		c.startConsumers(ctx, r.consistency)
		(&attempt{campaign: c, action: action{name: "change of consistency", class: operation}}).hit(r.consistency)
		if err := c.awaitProgress(ctx); err != nil {
			return err
		}
	}
	slowFaults := 0
	for _, s := range r.steps {
		if s.class == slowFault {
			slowFaults++
		}
		// With one broker down at a time, the cluster keeps its quorum.
		if s.name == killBroker.name {
			c.brokerBack.Wait()
		}
	}
	var running sync.WaitGroup
	for _, s := range r.steps {
		if !sleep(ctx, s.gap) {
			break
		}
		running.Go(func() {
			if err := s.do(&attempt{c, s.action, rand.New(rand.NewPCG(s.seed, 0)), slowFaults > 1}, ctx); err != nil {
				c.fail(err)
			}
		})
	}
	running.Wait()
	if err := c.awaitProgress(ctx); err != nil {
		return err
	}
	c.workload.notePublished()
	return c.disturb(ctx, r.disturbances)
}
