package heap

import "testing"

func TestTheHeapGrowsByTheHeadroomUpToItsGoalOrByAShare(t *testing.T) {
	for _, want := range []struct {
		liveMiB, scannedMiB, limitMiB int64
		percent                       int
	}{{0, 0, 60, 1000}, {10, 10, 70, 400}, {40, 40, 80, 65}, {60, 60, 94, 33}, {64, 3, 86, 12}, {600, 600, 900, 33}} {
		if percent, limit := gcTargets(want.liveMiB<<20, want.scannedMiB<<20); percent != want.percent || limit != want.limitMiB<<20 {
			t.Errorf("got %d%% and %d MiB, want %+v", percent, limit>>20, want)
		}
	}
}
