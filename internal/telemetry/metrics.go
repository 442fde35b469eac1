package telemetry

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/lsnflow/lsnflow/internal/version"
)

func newLatency() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "lsnflow_latency_seconds",
		Help:    "Time from a commit at the source to the commit at the destination that applied it.",
		Buckets: []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 7.5, 10, 30, 60, 300, 1800},
	})
}

// registry returns the worker's metrics, each labelled with its pipeline and role, and those of its process.
func (r *Recorder) registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	labelled := prometheus.WrapRegistererWith(prometheus.Labels{"pipeline": validLabel(r.pipeline), "role": string(r.role)}, registry)
	labelled.MustRegister(collector{r})
	if r.role == Consumer {
		labelled.MustRegister(r.latency)
	}
	return registry
}

func validLabel(value string) string { return strings.ToValidUTF8(value, "\uFFFD") }

// collector makes the series anew at each scrape. So a lag grows while the worker is stuck, and what is no longer
// known is absent, not stale.
type collector struct{ *Recorder }

// Describe describes nothing, which is how a collector says that its series come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, to := c.snapshot(), scrape(out)
	to.gauge("build_info", "Always 1, with the release as a label.", 1, label{"version", version.String()})
	to.gauge("active", "1 if this worker has the work, 0 if it is a spare.", oneIf(s.active))
	to.gauge("ready", "1 if /readyz passes.", oneIf(s.notReady() == nil))
	to.counter("errors_total", "Attempts that failed and were made again.", s.failures)
	to.counter("commits_total", "Commits to Kafka, or to the destination.", s.commits)
	if !s.lastCommit.IsZero() {
		to.gauge("last_commit_timestamp_seconds", "When this worker last committed.", unixSeconds(s.lastCommit))
	}
	if s.active {
		to.gauge("tables", "Tables that this worker publishes or applies.", float64(s.tables))
	}
	if s.parked != nil {
		to.gauge("parked_rows", "Rows set aside as too large for Kafka, or as refused by the destination.", float64(*s.parked))
	}
	to.tableLags(s)
	if c.role == Producer {
		to.producer(s)
		return
	}
	to.counter("applied_events_total", "Events committed to the destination.", s.applied)
	if !s.appliedTo.IsZero() {
		to.gauge("consumer_lag_seconds", "Age of the newest moment up to which all that was published is applied.",
			max(0, time.Since(s.appliedTo).Seconds()))
	}
}

// scrape takes the series of one scrape.
type scrape chan<- prometheus.Metric

func (to scrape) producer(s state) {
	for op, count := range map[string]int64{
		"r": s.published.Loaded, "c": s.published.Creates, "u": s.published.Updates, "d": s.published.Deletes,
	} {
		to.counter("published_events_total", "Events committed to Kafka.", count, label{"op", op})
	}
	if s.active {
		to.gauge("loading_tables", "Tables whose load or repair is under way.", float64(len(s.loads)))
		to.gauge("missing_columns", "Columns that the source has, and that are neither published nor withheld.", float64(s.missingColumns))
	}
	for _, load := range s.loads {
		table := []label{{"schema", load.Table.Schema}, {"table", load.Table.Name}}
		to.gauge("load_rows", "Rows that a table's load has published.", float64(load.Rows), table...)
		to.gauge("load_estimated_rows", "Rows that the table had when its load began.", float64(load.Estimated), table...)
	}
	to.polls(s)
	if s.capture != CaptureUnknown {
		to.gauge("capture_running", "1 if the source's capture job runs, 0 if it has stopped.", oneIf(s.capture == CaptureRunning))
	}
	if s.backlog == nil {
		return
	}
	to.gauge("producer_lag_seconds", "Age of the oldest captured commit that is not published.", s.backlog.Age.Seconds())
	if s.backlog.Retention > 0 {
		to.gauge("retention_seconds", "How long the source's cleanup keeps a change.", s.backlog.Retention.Seconds())
		to.gauge("retention_headroom_seconds", "Time until cleanup may remove a change that is not published.",
			(s.backlog.Retention - s.backlog.Age).Seconds())
	}
}

type label struct{ name, value string }

func (to scrape) gauge(name, help string, value float64, labels ...label) {
	to.send(name, help, prometheus.GaugeValue, value, labels)
}

func (to scrape) counter(name, help string, value int64, labels ...label) {
	to.send(name, help, prometheus.CounterValue, float64(value), labels)
}

func (to scrape) send(name, help string, kind prometheus.ValueType, value float64, labels []label) {
	pairs := prometheus.Labels{}
	for _, l := range labels {
		pairs[l.name] = validLabel(l.value)
	}
	to <- prometheus.MustNewConstMetric(prometheus.NewDesc("lsnflow_"+name, help, nil, pairs), kind, value)
}

func unixSeconds(moment time.Time) float64 { return float64(moment.UnixMilli()) / 1000 }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
