package status

import (
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/inspect"
)

func TestASlowSurveyIsNoStall(t *testing.T) {
	read := time.Now().Add(-time.Hour)
	state := &control.State{Checkpoint: control.Checkpoint{Cut: 1}, PublishedAt: read.Add(-time.Second)}
	s := Read(t.Context(), &inspect.Survey{State: state, StateRead: read})
	if len(s.Stalled) > 0 || s.Kafka.SinceCut != Seconds(time.Second) {
		t.Errorf("the last cut is %s old, and the stalls are %v", s.Kafka.SinceCut, s.Stalled)
	}
}
