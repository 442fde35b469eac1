package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/producer"
)

// trial is a fresh source with its registry, and the pipelines that read it.
type trial struct {
	*lab
	*standIn
	*workload
	pipelines []*pipeline
}

// withStandIn calls measure with a stand-in that has the named tables, empty and captured.
func (l *lab) withStandIn(ctx context.Context, tables []string, measure func(*trial) error) error {
	return l.withSource(ctx, origin{dialect: sqlServerDialect, columns: sqlServerColumns}, tables, measure)
}

// origin is an empty database, and the columns to give its tables. Without a URL it is the stand-in's.
type origin struct {
	dialect dialect
	columns columnSet
	// url is for lsnflow. dsn is for the workload's driver, if that takes another form.
	url, dsn string
}

// withSource is withStandIn for any origin.
func (l *lab) withSource(ctx context.Context, o origin, tables []string, measure func(*trial) error) (err error) {
	t := &trial{lab: l}
	if t.standIn, err = startStandIn(ctx); err != nil {
		return err
	}
	defer t.stop()
	t.Source = cmp.Or(o.url, t.Source)
	if t.workload, err = openWorkload(ctx, o.dialect, cmp.Or(o.dsn, t.Source), o.columns); err != nil {
		return err
	}
	defer t.db.Close()
	for _, table := range tables {
		if err := t.create(ctx, table); err != nil {
			return err
		}
	}
	err = measure(t)
	for _, p := range t.pipelines {
		err = errors.Join(err, p.dropDestination(context.WithoutCancel(ctx)))
	}
	return err
}

var orders = []string{"orders"}

// onlyOrders keeps out the table numbers, which the binlog has too.
const onlyOrders = "LSNFLOW_TABLES=dbo.orders"

// pipeline has topics and a PostgreSQL database of its own. Every other setting is the default, unless it is given.
type pipeline struct {
	*lab
	name, destinationURL string
	settings             []string
	destination          *pgx.Conn
	columns              columnSet
}

func uniqueName() string { return "bench_" + strings.ToLower(rand.Text()[:8]) }

func (t *trial) newPipeline(ctx context.Context, settings ...string) (p *pipeline, err error) {
	p = &pipeline{lab: t.lab, name: uniqueName(), columns: t.columns}
	p.destinationURL = strings.Replace(t.postgresURL, "/postgres?", "/"+p.name+"?", 1)
	p.settings = append(settings, "LSNFLOW_PIPELINE="+p.name, "LSNFLOW_SOURCE_URL="+t.Source, "LSNFLOW_REGISTRY_URL="+t.Registry,
		"LSNFLOW_KAFKA_BROKERS="+t.brokers, "LSNFLOW_DEST_URL="+p.destinationURL)
	if _, err := t.postgres.Exec(ctx, "CREATE DATABASE "+p.name); err != nil {
		return nil, err
	}
	t.pipelines = append(t.pipelines, p)
	p.destination, err = pgx.Connect(ctx, p.destinationURL)
	return p, err
}

// caughtUp returns a pipeline whose workers have both run, so that what is written next reaches it as changes.
func (t *trial) caughtUp(ctx context.Context, settings ...string) (*pipeline, error) {
	p, err := t.newPipeline(ctx, settings...)
	if err == nil {
		_, _, err = p.sync(ctx, 0)
	}
	return p, err
}

func (t *trial) severalCaughtUp(ctx context.Context, count int, settings ...string) (pipelines []*pipeline, err error) {
	pipelines = make([]*pipeline, count)
	for i := range pipelines {
		if pipelines[i], err = t.caughtUp(ctx, settings...); err != nil {
			return nil, err
		}
	}
	return pipelines, nil
}

// dropDestination also keeps autovacuum from working on the table during a later run.
func (p *pipeline) dropDestination(ctx context.Context) error {
	if p.destination != nil {
		_ = p.destination.Close(ctx)
	}
	_, err := p.postgres.Exec(ctx, "DROP DATABASE IF EXISTS "+p.name+" WITH (FORCE)")
	return err
}

func (p *pipeline) once(ctx context.Context, worker string, summary any) (cost, error) {
	text, took, err := timed(command(ctx, p.settings, p.binary, worker, "--once", "--json"))
	if err != nil {
		return cost{}, err
	}
	return took, json.Unmarshal([]byte(text), summary)
}

func (p *pipeline) produce(ctx context.Context, events int) (cost, error) {
	var s producer.Summary
	took, err := p.once(ctx, "produce", &s)
	if got := s.Loaded + s.Creates + s.Updates + s.Deletes; err == nil && got != int64(events) {
		err = fmt.Errorf("the producer published %d events, not %d", got, events)
	}
	return took, err
}

func (p *pipeline) consume(ctx context.Context, events int) (cost, error) {
	if err := p.settle(ctx); err != nil {
		return cost{}, err
	}
	var s consumer.Summary
	took, err := p.once(ctx, "consume", &s)
	if err == nil && s.Events != int64(events) {
		err = fmt.Errorf("the consumer applied %d events, not %d", s.Events, events)
	}
	return took, err
}

// sync runs the producer and then the consumer, which must each handle so many events.
func (p *pipeline) sync(ctx context.Context, events int) (produced, consumed cost, err error) {
	if produced, err = p.produce(ctx, events); err == nil {
		consumed, err = p.consume(ctx, events)
	}
	return produced, consumed, err
}

// start runs a worker until stop, which returns its peak memory. failed is called if it ends before that.
func (p *pipeline) start(ctx context.Context, worker string, failed context.CancelCauseFunc) (stop func() (peakMiB float64)) {
	ctx, cancel := context.WithCancel(ctx)
	ended, cmd := make(chan struct{}), command(ctx, p.settings, p.binary, worker)
	go func() {
		defer close(ended)
		if _, err := output(cmd); ctx.Err() == nil {
			failed(errors.Join(fmt.Errorf("lsnflow %s ended early", worker), err))
		}
	}()
	return func() float64 {
		cancel()
		<-ended
		if cmd.ProcessState == nil {
			return 0
		}
		return peakMiB(cmd.ProcessState)
	}
}

// workerPeaks is each worker's peak memory, in MiB.
type workerPeaks struct{ producer, consumer float64 }

func (r *report) addPeaks(name string, peaks workerPeaks) {
	r.add(name+"_producer_peak_mib", peaks.producer)
	r.add(name+"_consumer_peak_mib", peaks.consumer)
}

// startWorkers runs both workers until stop. The context ends if either of them does, or at fail.
func (p *pipeline) startWorkers(parent context.Context) (ctx context.Context, fail context.CancelCauseFunc, stop func() workerPeaks) {
	ctx, fail = context.WithCancelCause(parent)
	stopProducer, stopConsumer := p.start(ctx, "produce", fail), p.start(ctx, "consume", fail)
	return ctx, fail, func() workerPeaks {
		defer fail(nil)
		return workerPeaks{stopProducer(), stopConsumer()}
	}
}

// whileRunning runs both workers until watch returns.
func (p *pipeline) whileRunning(ctx context.Context, watch func(context.Context, context.CancelCauseFunc) error) (workerPeaks, error) {
	ctx, fail, stop := p.startWorkers(ctx)
	err := watch(ctx, fail)
	err = cmp.Or(context.Cause(ctx), err)
	return stop(), err
}

var errDiffers = errors.New("the destination differs from the source")

func (p *pipeline) check(ctx context.Context, table string, want digest) error {
	var got digest
	statement := p.columns.digestStatement("bigint", func(c column) string { return c.destinationTerm }) + " FROM dbo." + table
	if err := p.destination.QueryRow(ctx, statement).Scan(got.cells()...); err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("%w: dbo.%s has the count and sums %v, not %v", errDiffers, table, got, want)
	}
	return nil
}
