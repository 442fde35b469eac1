package engine

import (
	"cmp"
	"slices"
	"sync"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// captureJob is how a database's jobs are set up, and what capture reports of itself.
type captureJob struct {
	mu       sync.Mutex
	settings map[string]jobSettings // by job type
	scans    []scanSession          // oldest first
}

type scanSession struct {
	id           int
	began, ended value.Value
	emptyScans   int
	failure      *value.Error
}

// note records a scan. Repeated empty scans share one session.
func (j *captureJob) note(scan scanSession) {
	j.mu.Lock()
	defer j.mu.Unlock()
	scan.id = 1
	if n := len(j.scans); n > 0 {
		last := &j.scans[n-1]
		if scan.id = last.id + 1; last.emptyScans > 0 && scan.emptyScans > 0 {
			last.emptyScans, last.ended = last.emptyScans+1, scan.ended
			return
		}
	}
	j.scans = append(j.scans[max(0, len(j.scans)+1-scansKept):], scan)
}

func (j *captureJob) sessions() []scanSession {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.scans)
}

// jobSettings are a job's state and its row of msdb. The numbers are only reported.
type jobSettings struct {
	stopped, missing           bool
	retention, pollingInterval int64
}

var defaultJobs = map[string]jobSettings{"capture": {pollingInterval: 5}, "cleanup": {retention: 4320}}

func (j *captureJob) setting(job string) jobSettings {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.settings[job]
}

func (j *jobSettings) change(args arguments) {
	j.retention, j.pollingInterval = cmp.Or(args["@retention"].N, j.retention), cmp.Or(args["@pollinginterval"].N, j.pollingInterval)
}

// jobProcedure changes a job between scans. Only one that adds takes a missing job.
func jobProcedure(adds bool, change func(*jobSettings, arguments), params string) procedure {
	return newProcedure(func(s *Session, args arguments) {
		s.holdCapture()
		s.requireCDC()
		jobs, name := &s.tx.db.job, cmp.Or(fold(args["@job_type"].S), "capture")
		jobs.mu.Lock()
		defer jobs.mu.Unlock()
		job, known := jobs.settings[name]
		switch {
		case !known:
			value.Raise(22992, "The specified @job_type, %s, is not supported. The value must be N'capture' or N'cleanup'.", name)
		case job.missing && !adds:
			value.Raise(22993, "The Change Data Capture '%s' job does not exist in the system table 'msdb.dbo.cdc_jobs'.", name)
		}
		change(&job, args)
		jobs.settings[name] = job
	}, "@job_type nvarchar(20) = NULL"+params)
}

var jobsView = wholeView("database_id int, job_type nvarchar(20), retention bigint, pollinginterval bigint", func(s *Session, out *table) {
	for _, db := range s.server.allDatabases() {
		for _, name := range []string{"capture", "cleanup"} {
			if job := db.job.setting(name); !job.missing && db.state.Load().cdcEnabled {
				out.put(number(db.id), text(name), value.OfInt(job.retention), value.OfInt(job.pollingInterval))
			}
		}
	}
}).needing(controlServer)

var scansView = wholeView(`session_id int, start_time datetime, end_time datetime, scan_phase nvarchar(200), error_count int,
	empty_scan_count int`, func(s *Session, out *table) {
	scans := s.tx.db.job.sessions()
	if s.server.readOnly.Load() || len(scans) == 0 {
		return
	}
	var failures, empty int
	for _, scan := range scans {
		phase, failed := "Done", 0
		if scan.failure != nil {
			phase, failed = "Phase 3: Scanning log", 1
		}
		out.put(number(scan.id), scan.began, scan.ended, text(phase), number(failed), number(scan.emptyScans))
		failures, empty = failures+failed, empty+scan.emptyScans
	}
	out.put(number(0), scans[0].began, scans[len(scans)-1].ended, text("Aggregate"), number(failures), number(empty))
}).needing(viewDatabaseState)
