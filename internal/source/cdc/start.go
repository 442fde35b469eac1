package cdc

import (
	"context"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// ParseStart reads a value of LSNFLOW_START_FROM.
func ParseStart(text string) (*source.Point, error) {
	if strings.HasPrefix(text, "{") {
		lsn, err := parseDebeziumOffset(text)
		return &source.Point{LSN: lsn}, err
	}
	point, err := source.ParsePoint(text)
	if err != nil {
		return nil, fault.Settings("LSNFLOW_START_FROM: %w, or a Debezium offset as JSON", err)
	}
	return &point, nil
}

func parseDebeziumOffset(text string) (schema.LSN, error) {
	offset, err := source.ParseDebeziumOffset(text)
	if err != nil {
		return schema.LSN{}, err
	}
	lsn, err := schema.ParseLSN(offset.CommitLSN)
	if err != nil {
		return lsn, fault.Settings("LSNFLOW_START_FROM has no position in commit_lsn").Fix("unset the setting to load every table")
	}
	if offset.ChangeLSN == "" || offset.ChangeLSN == "NULL" {
		return lsn.Next(), nil
	}
	// That transaction may be partly sent, and change_lsn gives no order to skip by.
	return lsn, nil
}

// Begin implements source.Method.
func (m *Method) Begin(ctx context.Context, from *source.Point) (source.Progress, error) {
	server, err := m.db.Server(ctx)
	if err != nil {
		return source.Progress{}, err
	}
	start, err := m.lastCommit(ctx)
	if err != nil {
		return source.Progress{}, err
	}
	clock := commitClock{zone: fixedZone(server.UTCOffset, start.LSN, start.LSN)}
	if from != nil {
		if from.LSN.Compare(start.LSN.Next()) > 0 || from.Clock(server).After(server.Clock.Add(time.Second)) {
			return source.Progress{}, fault.Settings("LSNFLOW_START_FROM lies ahead of the source, which has captured up to LSN %s", start.LSN).
				Fix("check that it is from this database, or wait for capture to reach it")
		}
		if start, err = m.commitBeforePoint(ctx, *from, server); err != nil {
			return source.Progress{}, err
		}
		clock.zone, err = m.zoneFrom(ctx, start.LSN)
	}
	return source.Progress{LSN: start.LSN, Clock: start.Clock, SourceTime: clock.utc(start)}, err
}
