package heap

import "testing"

func TestTheHeapGrowsByTheHeadroomUpToItsGoalOrByAThird(t *testing.T) {
	for _, want := range []struct {
		liveMiB, limitMiB int64
		percent           int
	}{{0, 60, 1000}, {10, 70, 400}, {40, 84, 70}, {60, 96, 33}, {600, 900, 33}} {
		if percent, limit := gcTargets(want.liveMiB << 20); percent != want.percent || limit != want.limitMiB<<20 {
			t.Errorf("got %d%% and %d MiB, want %+v", percent, limit>>20, want)
		}
	}
}
