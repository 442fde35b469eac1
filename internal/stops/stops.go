// Package stops keeps the reason for a worker's last stop in Kafka, where status finds it. No failure here stops a worker.
package stops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// lookInterval is how long a stop of another process, such as a refused spare, stays current beside one that runs well.
	lookInterval = 30 * time.Second
	// connectTimeout and timeout bound what a report adds to a worker's exit, or to one of its commits.
	connectTimeout = 2 * time.Second
	timeout        = 5 * time.Second

	mostReasons = 20
	longestText = 2000
)

// Reporter reports for one run of a worker. It is safe for concurrent use.
type Reporter struct {
	// pipeline is empty if its name is wrong.
	pipeline control.Pipeline
	kafka    kafka.Config
	logger   *slog.Logger

	mu     sync.Mutex
	worker control.Worker
	log    *control.StopLog
	looked time.Time
	// refused is set once the brokers have denied the topic, so that they are not asked again and again.
	refused bool
}

// NewReporter takes the settings unchecked, since wrong ones are a reason to report. logger may be nil.
func NewReporter(role control.Role, pipeline string, config kafka.Config, logger *slog.Logger) *Reporter {
	name, _ := control.NewPipeline(pipeline)
	return &Reporter{pipeline: name, kafka: config, logger: cmp.Or(logger, slog.Default()), worker: control.Worker{Role: role}}
}

// SetDestination says which destination a consumer serves.
func (r *Reporter) SetDestination(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.worker.Destination = id
}

// Watching returns progressed, made to call RunsWell too.
func (r *Reporter) Watching(ctx context.Context, cluster *kafka.Cluster, progressed func()) func() {
	return func() {
		progressed()
		r.RunsWell(ctx, cluster)
	}
}

// RunsWell marks the stops of this kind of worker as past. It is cheap enough for every commit.
func (r *Reporter) RunsWell(ctx context.Context, cluster *kafka.Cluster) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refused || time.Since(r.looked) < lookInterval {
		return
	}
	if r.log == nil {
		r.log = r.pipeline.NewStopLog(cluster)
	}
	if err := r.markPast(ctx); err != nil {
		r.refused = fault.Permanent(err)
		r.logger.Debug("cannot mark the last stop as past", "error", err)
	}
	r.looked = time.Now()
}

func (r *Reporter) markPast(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stops, err := r.log.Read(ctx)
	for _, stop := range stops {
		if err == nil && !stop.Past && r.worker.Covers(stop.Worker) {
			err = r.log.MarkPast(ctx, stop)
		}
	}
	return err
}

// Stopped stores the error that has ended the run, if it is a failure. It connects anew, as the worker may never have.
func (r *Reporter) Stopped(ctx context.Context, cause error) {
	interrupted := errors.Is(context.Cause(ctx), context.Canceled) && !fault.Permanent(cause)
	leftToAnother := errors.Is(cause, retry.ErrGiveUp)
	if cause == nil || interrupted || leftToAnother || r.pipeline == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	cluster, err := kafka.ConnectBrokers(connecting, r.kafka)
	if err != nil {
		return // most likely the cause itself
	}
	defer cluster.Close()
	// A mistyped name, or a pipeline that was removed, must leave no topic behind.
	if topics, err := cluster.Describe(ctx, r.pipeline.StateTopic()); err != nil || len(topics) == 0 {
		return
	}
	host, _ := os.Hostname()
	stop := control.Stop{Worker: r.worker, At: time.Now().UTC(), Host: host, Reasons: reasons(cause)}
	if err := r.pipeline.NewStopLog(cluster).Add(ctx, stop); err != nil {
		r.logger.Warn("`lsnflow status` will not show why this worker stopped", "error", err)
	}
}

// reasons holds no more than the worker's last message does.
func reasons(err error) []control.Reason {
	problems := fault.Problems(err)
	var all []control.Reason
	for _, p := range problems[:min(len(problems), mostReasons)] {
		reason := control.Reason{Code: p.Code, Cause: shorten(p.Cause), Fix: shorten(p.Remedy)}
		if p.Table != (schema.TableName{}) {
			reason.Table = p.Table.String()
		}
		all = append(all, reason)
	}
	if more := len(problems) - mostReasons; more > 0 {
		all = append(all, control.Reason{Code: problems[mostReasons].Code, Cause: fmt.Sprintf("and %d more", more), Fix: "read the worker's log"})
	}
	return all
}

func shorten(text string) string {
	if len(text) <= longestText {
		return text
	}
	return strings.ToValidUTF8(text[:longestText], "") + "... (the worker's log has the rest)"
}
