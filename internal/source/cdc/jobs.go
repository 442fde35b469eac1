package cdc

import (
	"context"
	"database/sql"
	"time"

	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// defaultRetention is how long cleanup keeps changes, unless someone has changed that.
const defaultRetention = 72 * time.Hour

// jobSettings holds the settings of the database's CDC jobs.
type jobSettings struct {
	// Known is false if the login may not read them.
	Known bool
	// HasCleanup is false if nothing removes old changes, or if that is not known.
	HasCleanup                 bool
	Retention, PollingInterval time.Duration
}

// jobs reads the jobs' settings, from msdb or from where Azure SQL Database keeps them.
func (m *Method) jobs(ctx context.Context) (jobSettings, error) {
	for _, from := range []string{"msdb.dbo.cdc_jobs WHERE database_id = DB_ID()", "cdc.cdc_jobs"} {
		jobs := jobSettings{Known: true}
		err := m.db.Each(ctx, "read the CDC jobs", "SELECT job_type, retention, pollinginterval FROM "+from, nil, func(rows *sql.Rows) error {
			var (
				kind             string
				minutes, seconds sql.NullInt64
			)
			err := rows.Scan(&kind, &minutes, &seconds)
			if kind == "cleanup" {
				jobs.HasCleanup, jobs.Retention = true, time.Duration(minutes.Int64)*time.Minute
			} else {
				jobs.PollingInterval = time.Duration(seconds.Int64) * time.Second
			}
			return err
		})
		if !sqlserver.IsWithheld(err) {
			return jobs, err
		}
	}
	return jobSettings{}, nil
}

// Retention implements source.Monitor.
func (m *Method) Retention(ctx context.Context) (retention time.Duration, known bool, err error) {
	jobs, err := m.jobs(ctx)
	if err != nil || !jobs.HasCleanup {
		return defaultRetention, false, err
	}
	return jobs.Retention, true, nil
}
