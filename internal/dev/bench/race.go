package main

import (
	"cmp"
	"context"
	"maps"
	"strconv"
	"time"
)

// The settings that tune a source connector.
var (
	forRate = map[string]string{
		"max.batch.size":                     "8192",
		"max.queue.size":                     "32768",
		"poll.interval.ms":                   "100",
		"producer.override.batch.size":       "1000000",
		"producer.override.linger.ms":        "20",
		"producer.override.compression.type": "snappy",
	}
	forDelay = map[string]string{
		"poll.interval.ms":            "1",
		"producer.override.linger.ms": "0",
	}
)

// race has lsnflow's two workers, and Debezium's connector and sink, take turns to copy one MySQL table to PostgreSQL.
type race struct {
	*trial
	// theirs runs no workers. Its database, with the table that the consumer created, is the sink's.
	ours, theirs            *pipeline
	connect                 *connect
	connectorName, sinkName string
}

// measurePipeline takes the rate and the delay from end to end.
func (l *lab) measurePipeline(ctx context.Context) error {
	err := l.withMySQL(ctx, mysqlUnnestable, func(t *trial) error {
		both, err := t.severalCaughtUp(ctx, 2, onlyOrders)
		if err != nil {
			return err
		}
		r := &race{trial: t, ours: both[0], theirs: both[1], connectorName: uniqueName(), sinkName: uniqueName()}
		if r.connect, err = t.startConnect(ctx); err != nil {
			return peerError{err}
		}
		defer r.connect.stop()
		if err := r.addPeers(ctx); err != nil {
			return peerError{err}
		}
		if err := r.measureRates(ctx); err != nil {
			return err
		}
		return r.measureDelays(ctx)
	})
	return l.report.excusePeer(err, "pipeline_rate_vs_debezium", "pipeline_delay_vs_debezium")
}

func (r *race) tuneConnector(ctx context.Context, tuning map[string]string) error {
	settings := r.mysqlConnectorSettings(r.connectorName)
	settings["topic.creation.default.partitions"] = strconv.Itoa(sinkTasks)
	maps.Copy(settings, tuning)
	return r.connect.add(ctx, r.connectorName, settings)
}

// addPeers leaves the sink running, and the connector stopped. One transaction comes first, so that the sink finds its
// topic with all partitions.
func (r *race) addPeers(ctx context.Context) error {
	if err := r.tuneConnector(ctx, forRate); err != nil {
		return err
	}
	if err := r.connect.awaitStreaming(ctx, r.connectorName); err != nil {
		return err
	}
	if err := r.writeMix(ctx, transactionSize); err != nil {
		return err
	}
	topic := r.connectorName + ".dbo.orders"
	if err := r.awaitRecord(ctx, r.connect, r.connectorName, topic); err != nil {
		return err
	}
	if err := r.connect.halt(ctx, r.connectorName); err != nil {
		return err
	}
	return r.connect.add(ctx, r.sinkName, r.theirs.sinkSettings(topic, "orders", true))
}

// measureRates gives each side the same backlogs. The first, a tenth of the size, warms the JVM up.
func (r *race) measureRates(ctx context.Context) error {
	for round := range r.repeats + 1 {
		changes := r.changes
		if round == 0 {
			changes /= 10
		}
		want, err := r.written(ctx, (*workload).writeMix, changes)
		if err != nil {
			return err
		}
		took, peaks, err := r.timeOurs(ctx, want)
		if err != nil {
			return err
		}
		theirs, err := r.timeTheirs(ctx, want)
		if err != nil {
			return peerError{err}
		}
		if round > 0 {
			r.report.add("pipeline_per_second", took.rate(changes))
			r.report.addPeaks("pipeline", peaks)
			r.report.addCost("debezium_pipeline", theirs, changes)
		}
	}
	r.report.addRatio("pipeline_rate_vs_debezium", "pipeline_per_second", "debezium_pipeline_per_second")
	return nil
}

// timeOurs includes the workers' start-up.
func (r *race) timeOurs(ctx context.Context, want digest) (took cost, peaks workerPeaks, err error) {
	if err := r.settle(ctx); err != nil {
		return took, peaks, err
	}
	began := time.Now()
	peaks, err = r.ours.whileRunning(ctx, func(ctx context.Context, _ context.CancelCauseFunc) error {
		err := await(ctx, "lsnflow to finish", 50*time.Millisecond, 15*time.Minute, func() (bool, error) {
			return r.ours.hasMixUpTo(ctx, "orders", r.nextID)
		})
		took.wall = time.Since(began)
		return err
	})
	return took, peaks, cmp.Or(err, r.ours.check(ctx, "orders", want))
}

// timeTheirs starts the clock once the connector's task runs.
func (r *race) timeTheirs(ctx context.Context, want digest) (cost, error) {
	if err := r.settle(ctx); err != nil {
		return cost{}, err
	}
	if err := r.connect.resume(ctx, r.connectorName); err != nil {
		return cost{}, err
	}
	took, err := r.connect.awaitResult(ctx, func() (bool, error) { return r.theirs.hasMixUpTo(ctx, "orders", r.nextID) }, r.connectorName, r.sinkName)
	if err != nil {
		return cost{}, err
	}
	if err := r.theirs.awaitLastBatch(ctx, "orders", want); err != nil {
		return cost{}, err
	}
	return took, r.connect.halt(ctx, r.connectorName)
}

func (r *race) measureDelays(ctx context.Context) error {
	r.restartMix()
	var ours []float64
	peaks, err := r.ours.whileRunning(ctx, func(ctx context.Context, fail context.CancelCauseFunc) (err error) {
		ours, err = r.timeWarm(ctx, r.ours, fail)
		return err
	})
	if err != nil {
		return err
	}
	want, err := r.digestOf(ctx, "orders")
	if err := cmp.Or(err, r.ours.check(ctx, "orders", want)); err != nil {
		return err
	}
	r.report.addDelays("pipeline_delay", ours)
	r.report.addPeaks("pipeline_delay", peaks)
	theirs, err := r.theirDelays(ctx)
	if err != nil {
		return peerError{err}
	}
	r.report.addDelays("debezium_pipeline_delay", theirs)
	r.report.addRatio("pipeline_delay_vs_debezium", "pipeline_delay_p99_ms", "debezium_pipeline_delay_p99_ms")
	return nil
}

func (r *race) theirDelays(ctx context.Context) ([]float64, error) {
	if err := r.connect.resume(ctx, r.connectorName); err != nil {
		return nil, err
	}
	if err := r.tuneConnector(ctx, forDelay); err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	delays, err := r.timeWarm(ctx, r.theirs, fail)
	if err != nil {
		return nil, err
	}
	want, err := r.digestOf(ctx, "orders")
	if err != nil {
		return nil, err
	}
	return delays, r.theirs.awaitLastBatch(ctx, "orders", want)
}

// timeWarm first writes for as long without counting, in which a side starts, catches up and gets warm.
func (r *race) timeWarm(ctx context.Context, p *pipeline, fail context.CancelCauseFunc) ([]float64, error) {
	count := int(r.delayTime / delayPace)
	if _, err := r.timeTransactions(ctx, p, count, fail); err != nil {
		return nil, err
	}
	return r.timeTransactions(ctx, p, count, fail)
}
