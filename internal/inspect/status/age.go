package status

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect"
)

// Seconds is a duration that JSON holds as a number of seconds.
type Seconds time.Duration

// MarshalJSON keeps milliseconds.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return json.Marshal(time.Duration(s).Round(time.Millisecond).Seconds())
}

func (s Seconds) String() string { return fault.Span(time.Duration(s)) }

// age counts up to when the state was read, so that a slow survey is no lag. It is never negative, whatever the clocks
// of two machines say.
func age(seen *inspect.Survey, moment time.Time) Seconds {
	return Seconds(max(cmp.Or(seen.StateRead, time.Now()).Sub(moment), 0))
}
