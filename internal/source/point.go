package source

import (
	"fmt"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

// Point is a place in the source's history as a user names it: an LSN, or a time.
type Point struct {
	LSN schema.LSN
	// Moment is zero for an LSN. Unless Zoned, it is on the server's wall clock.
	Moment time.Time
	Zoned  bool
	// GTIDs, if it is set, holds the transactions that must lie before the LSN.
	GTIDs string
}

// ParsePoint reads an LSN or an ISO 8601 time. A time without a zone is the server's.
func ParsePoint(text string) (Point, error) {
	if lsn, err := schema.ParseLSN(text); err == nil {
		return Point{LSN: lsn}, nil
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		for _, zone := range []string{"", "Z07:00"} {
			if moment, err := time.Parse(layout+zone, strings.Replace(text, " ", "T", 1)); err == nil {
				return Point{Moment: moment, Zoned: zone != ""}, nil
			}
		}
	}
	return Point{}, fmt.Errorf("cannot read %q; give an LSN such as 0000002a:00000f10:0003, or a time such as 2026-01-05 09:00:00", text)
}

// Clock returns the point on the server's wall clock as it is set now, or zero for an LSN.
func (p Point) Clock(server Server) time.Time { return p.ClockAt(server.UTCOffset) }

// ClockAt is Clock for a server with another offset from UTC.
func (p Point) ClockAt(offset time.Duration) time.Time {
	if p.Zoned {
		return p.Moment.UTC().Add(offset)
	}
	return p.Moment
}

// After reports whether p is later than other, as far as that can be told without the log: a time and an LSN have no order.
func (p Point) After(other Point, server Server) bool {
	if p.Moment.IsZero() != other.Moment.IsZero() {
		return false
	}
	return p.LSN.Compare(other.LSN) > 0 || p.Clock(server).After(other.Clock(server))
}
