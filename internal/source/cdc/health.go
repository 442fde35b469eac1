package cdc

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// quietLimit is the longest pause between the scans of a live job: eight times SQL Server's default.
const quietLimit = 40 * time.Second

const startCaptureFix = "start SQL Server Agent, and have a db_owner run EXEC sys.sp_cdc_start_job @job_type = N'capture'; " +
	"if the job is missing, as after a restore or a failover, EXEC sys.sp_cdc_add_job @job_type = N'capture'"

func newHealth(state source.CaptureState, reason, fix string) source.Health {
	return source.Health{State: state, Reason: reason, Fix: fix}
}

// Health tells a stopped capture job from an idle database: a live job scans the log even when nothing changes.
// It takes three small statements while all is well.
func (m *Method) Health(ctx context.Context) (source.Health, error) {
	// The clock comes first, so that a slow reply cannot age the scan.
	server, err := m.db.Server(ctx)
	if err != nil {
		return source.Health{}, err
	}
	health, err := m.jobHealth(ctx, server)
	if err != nil || health.State != source.CaptureRunning {
		return health, err
	}
	if held, err := m.isHeldBack(ctx, server); !held {
		return health, err
	}
	return newHealth(source.CaptureStopped, "capture is held back: the log has changes that a secondary replica has not hardened",
		"bring the secondary back, resume its data movement, or remove it from the group; trace flag 1448 stops the wait for asynchronous ones"), nil
}

// isHeldBack reports whether scans find nothing though the log is ahead, and waits for a replica. Where the log's
// holdup leaves that open, capture must also have missed its idle mark.
func (m *Method) isHeldBack(ctx context.Context, server source.Server) (bool, error) {
	log, err := m.logState(ctx)
	if err != nil || log.holdup == notHeld {
		return false, err
	}
	scan, err := m.latestScan(ctx)
	if scan == nil || scan.emptyScans < 2 {
		return false, err
	}
	last, err := m.lastCommit(ctx)
	if err != nil || last.LSN.Compare(log.end) >= 0 {
		return false, err
	}
	return log.holdup == heldByReplica || server.Clock.Sub(last.Clock) > idleMarkGap, nil
}

func (m *Method) jobHealth(ctx context.Context, server source.Server) (source.Health, error) {
	var (
		session, failures int64
		began, ended      sql.NullTime
	)
	err := m.db.One(ctx, "read the capture job's scans", "SELECT TOP (1) session_id, start_time, end_time, error_count FROM sys.dm_cdc_log_scan_sessions"+
		" WHERE session_id > 0 ORDER BY session_id DESC", nil, &session, &began, &ended, &failures)
	switch none := errors.Is(err, sql.ErrNoRows); {
	case server.ReadOnly && (none || mssql.Refused(err)):
		return newHealth(source.CaptureUnknown, "cannot tell on a read-only replica, which does not see the capture job",
			"run `lsnflow doctor` with the primary in LSNFLOW_SOURCE_URL"), nil
	case sqlserver.IsWithheld(err):
		return newHealth(source.CaptureUnknown, "cannot tell a stopped capture job from an idle database, as the login may not read "+
			"sys.dm_cdc_log_scan_sessions", "GRANT VIEW DATABASE STATE to the source login"), nil
	case none:
		return m.healthWithoutScans(ctx, server)
	case err != nil:
		return source.Health{}, err
	case failures > 0:
		return m.healthAfterFailure(ctx, session)
	case ended.Valid:
		return m.healthAfterPause(ctx, server.Clock.Sub(ended.Time))
	}
	if length := server.Clock.Sub(began.Time); length > quietLimit {
		return newHealth(source.CaptureUnknown, fmt.Sprintf("cannot tell: one scan of the log has been open for %s, as it is for a very "+
			"large transaction, or for a job that was killed", length.Round(time.Second)), "if this lasts, "+startCaptureFix), nil
	}
	return newHealth(source.CaptureRunning, "the capture job is scanning the log", ""), nil
}

func (m *Method) healthAfterPause(ctx context.Context, pause time.Duration) (source.Health, error) {
	ago := max(pause, 0).Round(time.Second)
	running := newHealth(source.CaptureRunning, fmt.Sprintf("the capture job scanned the log %s ago", ago), "")
	if pause <= quietLimit {
		return running, nil
	}
	azure, err := m.isAzure(ctx)
	if azure || err != nil {
		return azureHealth(pause), err
	}
	jobs, err := m.jobs(ctx)
	if err != nil || pause <= jobs.PollingInterval+quietLimit/2 {
		return running, err
	}
	return newHealth(source.CaptureStopped, fmt.Sprintf("the capture job is stopped: it last scanned the log %s ago", ago), startCaptureFix), nil
}

// healthWithoutScans allows for the job that the first capture instance creates, which takes a moment to start.
func (m *Method) healthWithoutScans(ctx context.Context, server source.Server) (source.Health, error) {
	azure, err := m.isAzure(ctx)
	if err != nil {
		return source.Health{}, err
	}
	limit, fix := quietLimit, startCaptureFix
	if azure {
		limit, fix = azureQuietLimit, azureFix
	}
	var first sql.NullTime
	err = m.db.One(ctx, "list capture instances", "SELECT MIN(create_date) FROM cdc.change_tables", nil, &first)
	switch {
	case err != nil && !sqlserver.IsWithheld(err):
		return source.Health{}, err
	case err == nil && !first.Valid:
		return newHealth(source.CaptureUnknown, "there is no capture job until a table has CDC", "run `lsnflow enable TABLE...`"), nil
	case err == nil && server.Clock.Sub(first.Time) <= limit:
		return newHealth(source.CaptureUnknown, "cannot tell yet: CDC is new, and the capture job has not scanned the log",
			"look again in a minute"), nil
	}
	return newHealth(source.CaptureStopped, "the capture job is stopped or missing: it has not scanned the log since the server started", fix), nil
}

// healthAfterFailure gives the error's number alone, as its text can quote a value.
func (m *Method) healthAfterFailure(ctx context.Context, session int64) (source.Health, error) {
	health := newHealth(source.CaptureStopped, "the capture job is stopped: its last scan failed",
		"clear the cause that SELECT * FROM sys.dm_cdc_errors gives, then run EXEC sys.sp_cdc_start_job @job_type = N'capture'")
	var number int64
	known, err := m.db.Optional(ctx, "read the capture job's errors",
		"SELECT TOP (1) error_number FROM sys.dm_cdc_errors WHERE session_id = @p1 ORDER BY entry_time", []any{session}, &number)
	if known {
		health.Reason += fmt.Sprintf(" with error %d", number)
	}
	return health, err
}
