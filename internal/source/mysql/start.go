package mysql

import (
	"context"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
)

// ParseStart reads a value of LSNFLOW_START_FROM. A set of GTIDs holds the transactions that are not to be published.
func ParseStart(text string) (*source.Point, error) {
	if strings.HasPrefix(text, "{") {
		offset, err := source.ParseDebeziumOffset(text)
		if err != nil {
			return nil, err
		}
		if point := pointAfter(offset.GTIDs); point != nil {
			return point, nil
		}
		return nil, fault.Settings("LSNFLOW_START_FROM has no set of GTIDs in gtids, and a file's position holds on one server alone").
			Fix("give a time before Debezium's last event, or unset the setting to load every table")
	}
	if point, err := source.ParsePoint(text); err == nil {
		return &point, nil
	}
	if point := pointAfter(text); point != nil {
		return point, nil
	}
	return nil, fault.Settings("LSNFLOW_START_FROM: cannot read %q", text).
		Fix("give a set of GTIDs, a Debezium offset as JSON, a time such as 2026-01-05 09:00:00, or an LSN that lsnflow has shown")
}

// pointAfter returns nil unless text is a set of GTIDs. Only MySQL's have a colon.
func pointAfter(text string) *source.Point {
	set, err := binlog.Server{MariaDB: !strings.Contains(text, ":")}.ParseSet(strings.Join(strings.Fields(text), ""))
	if err != nil || set.String() == "" {
		return nil
	}
	return &source.Point{LSN: set.LSN().Next(), GTIDs: set.String()}
}

func (m *method) Begin(ctx context.Context, from *source.Point) (at source.Progress, err error) {
	server, err := m.db.Server(ctx)
	if err != nil {
		return at, err
	}
	err = m.db.withLog(ctx, func(c *logConn) error {
		if _, err := c.checkSettings(ctx); err != nil {
			return err
		}
		r, purged, err := m.seek(ctx, c, targetOf(from, server))
		if err != nil {
			return err
		}
		defer r.Close()
		at = progressOf(r, server.UTCOffset)
		switch {
		case purged:
			return fault.Settings("LSNFLOW_START_FROM lies before the server's oldest binlog file").Fix("unset the setting to load every table")
		case from != nil && (from.LSN.Compare(at.LSN.Next()) > 0 || from.Clock(server).After(server.Clock)):
			return fault.Settings("LSNFLOW_START_FROM lies ahead of the source, which is at LSN %s", at.LSN).Fix("check that it is from this server")
		case from == nil:
			at.Clock = server.Clock
		case from.GTIDs != "" && from.GTIDs != at.Binlog.GTIDs:
			return startsElsewhere(at)
		}
		return nil
	})
	return at, err
}

// startsElsewhere refuses a set that has the size of some part of the server's history, and other transactions.
func startsElsewhere(at source.Progress) error {
	return fault.Settings("the GTIDs in LSNFLOW_START_FROM are no place in this server's binlog, which has %q after as many transactions", at.Binlog.GTIDs).
		Fix("give all that the server had executed at that place, or a time before it")
}
