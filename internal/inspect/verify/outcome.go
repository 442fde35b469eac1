package verify

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// Outcome logs what to do next, and returns the error that gives the exit code. repair is the run's Config.Repair.
func (r *Report) Outcome(repair bool, logger *slog.Logger) error {
	var (
		manual   int64
		problems []string
		unjudged bool
	)
	for _, table := range r.Tables {
		manual += table.Manual
		unjudged = unjudged || !table.judged() && !table.keyless
		if table.Problem != "" {
			problems = append(problems, table.Problem)
		}
	}
	if r.Total.Queued > 0 {
		logger.Info("queued the repairs; run the producer and the consumer, unless they are running, and then verify again", "keys", r.Total.Queued)
	}
	const byHand = "delete the rows that no repair can remove, or run `lsnflow consume --rebuild TABLE`"
	switch {
	case len(problems) > 0:
		return fault.New(fault.CheckFailed, "not every table could be compared: %s", strings.Join(problems, "\n"))
	case r.Verdict == Skipped:
		return fault.New(fault.CheckFailed, "nothing was compared, since a table without a key has no rows that could be paired")
	case repair && manual > 0:
		return fault.New(fault.CheckFailed, "the destination will still differ from the source after the repair").Fix(byHand)
	case repair && unjudged:
		return errors.New("not every row could be judged, so some may be left unrepaired; run it again once the report's reasons have passed")
	case repair:
		return nil
	case manual > 0:
		return fault.New(fault.CheckFailed, "the destination differs from the source").
			Fix("%s; `lsnflow verify --repair` heals any others", byHand)
	case r.Total.Wrong > 0:
		return fault.New(fault.CheckFailed, "the destination differs from the source").Fix("`lsnflow verify --repair` heals those rows")
	case r.Total.Uncompared > 0:
		return errors.New("some rows have changed at the source and wait for the producer's next comparison; verify again after it, " +
			"or bring them now with `lsnflow verify --repair`")
	case unjudged:
		return errors.New("found no difference, but not every row could be judged; verify again once the report's reasons have passed")
	}
	return nil
}
