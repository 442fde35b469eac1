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
	// heapGoal takes from that room, so that a worker stays within 128 MiB in all. Its code takes 38.
	heapGoal = 66 << 20
	// runtimeBytes is what the limit leaves for stacks, the collector's own data and free pages, at the least.
	runtimeBytes = 14 << 20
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
	sizes := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(sizes)
	percent, limit := gcTargets(int64(sizes[0].Value.Uint64()), int64(sizes[1].Value.Uint64()))
	debug.SetGCPercent(percent)
	debug.SetMemoryLimit(min(limit, ownLimit))
	runtime.AddCleanup(new(*byte), keepHeapHeadroom, ownLimit)
}

// gcTargets also gives a limit, because the percentage can outlast a collection in which the live size has leapt. The
// limit also makes the runtime give back the pages that large values have left free.
//
// A collection costs by the bytes that it scans, so a heap of large values, which hold no pointers, needs little room.
func gcTargets(live, scanned int64) (percent int, limit int64) {
	headroom := max(min(heapHeadroom, heapGoal-live), min(scanned, live)/3, live/8)
	return int(100 * headroom / max(live, smallestHeap)), live + headroom + max(runtimeBytes, headroom/2)
}
