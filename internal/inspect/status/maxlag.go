package status

import (
	"fmt"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
)

// Err returns the problems and, unless maxLag is zero, the first stage that is further behind for one of Tables, or cannot be measured.
func (s *Status) Err(maxLag time.Duration) error {
	if s.err != nil || maxLag == 0 {
		return s.err
	}
	limit := Seconds(maxLag)
	over := func(stage Stage, reason string, args ...any) error {
		return fault.New(fault.CheckFailed, "the %s stage is over --max-lag %s: %s", stage, limit, fmt.Sprintf(reason, args...))
	}
	publishLag, applyLag := s.longest((*Table).publishLag), s.longest((*Table).applyLag)
	switch k := s.Kafka; {
	case s.Source != nil && s.Source.Capture.State == source.CaptureStopped:
		return over(Capture, "%s; %s", s.Source.Capture.Reason, s.Source.Capture.Fix)
	case k.Cut == 0:
		return over(Producer, "it has published nothing")
	case publishLag > limit:
		return over(Producer, "a change has waited %s", publishLag)
	case k.Lag == nil && k.SinceCut > max(limit, Seconds(stallAfter)):
		return over(Producer, "it has made no cut for %s", k.SinceCut)
	case s.overdueTables(limit) != "":
		return over(Producer, "%s", s.overdueTables(limit))
	case applyLag > limit:
		return over(Consumer, "an event has waited %s", applyLag)
	}
	return nil
}

// longest returns the highest of one lag among the tables.
func (s *Status) longest(lag func(*Table) Seconds) (longest Seconds) {
	for _, t := range s.Tables {
		longest = max(longest, lag(t))
	}
	return longest
}
