package heap

import "testing"

func TestTheHeapGrowsByTheHeadroomUpToItsGoalOrByAShare(t *testing.T) {
	for name, test := range map[string]struct {
		inMiB    sizes
		limitMiB int64
		percent  int
	}{
		"at the start":  {sizes{}, 60, 1000},
		"small":         {sizes{live: 10, scanned: 10}, 70, 400},
		"near the goal": {sizes{live: 40, scanned: 40}, 80, 65},
		"many tables":   {sizes{live: 60, scanned: 60}, 94, 33},
		"full of holes": {sizes{live: 60, scanned: 60, overhead: 30}, 100, 33},
		"large values":  {sizes{live: 64, scanned: 3}, 86, 12},
		"very large":    {sizes{live: 600, scanned: 600}, 900, 33},
	} {
		percent, limit := sizes{test.inMiB.live << 20, test.inMiB.scanned << 20, test.inMiB.overhead << 20}.targets()
		if percent != test.percent || limit != test.limitMiB<<20 {
			t.Errorf("%s: got %d%% and %d MiB, want %d%% and %d MiB", name, percent, limit>>20, test.percent, test.limitMiB)
		}
	}
}
