// Package heap lightens the work of the allocator and the garbage collector, for workers that keep little and allocate much.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// heapHeadroom is how much garbage may gather between collections. By Go's default the collector would run all the time.
	heapHeadroom = 40 << 20
	// heapGoal takes from that room, down to a third of what is live, so that a worker stays within 128 MiB in all.
	heapGoal = 68 << 20
	// runtimeBytes is what the limit leaves for stacks, the collector's own data and free pages, at the least.
	runtimeBytes = 16 << 20
	// smallestHeap is the live size that the runtime assumes at the least.
	smallestHeap = 4 << 20
)

// Tune lasts for the life of the process. It leaves the collector alone if GOGC is set.
func Tune() {
	if os.Getenv("GOGC") == "" {
		keepHeapHeadroom(debug.SetMemoryLimit(-1)) // which reads GOMEMLIMIT
	}
}

// keepHeapHeadroom sets the collector's targets now, and again after each collection. It stays within ownLimit.
func keepHeapHeadroom(ownLimit int64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent, limit := gcTargets(int64(live[0].Value.Uint64()))
	debug.SetGCPercent(percent)
	debug.SetMemoryLimit(min(limit, ownLimit))
	runtime.AddCleanup(new(*byte), keepHeapHeadroom, ownLimit)
}

// gcTargets also gives a limit, because the percentage can outlast a collection in which the live size has leapt. The
// limit also makes the runtime give back the pages that large values have left free.
func gcTargets(live int64) (percent int, limit int64) {
	headroom := max(min(heapHeadroom, heapGoal-live), live/3)
	return int(100 * headroom / max(live, smallestHeap)), live + headroom + max(runtimeBytes, headroom/2)
}
