package heap

import "testing"

func TestTheHeapGrowsByTheHeadroomOrByHalf(t *testing.T) {
	for _, want := range []struct {
		liveMiB, limitMiB int64
		percent           int
	}{{0, 80, 1000}, {10, 90, 400}, {40, 104, 80}, {60, 120, 50}, {400, 800, 50}} {
		if percent, limit := gcTargets(want.liveMiB << 20); percent != want.percent || limit != want.limitMiB<<20 {
			t.Errorf("got %d%% and %d MiB, want %+v", percent, limit>>20, want)
		}
	}
}
