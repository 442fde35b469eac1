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
	percent, limit := readSizes().targets()
	debug.SetGCPercent(percent)
	debug.SetMemoryLimit(min(limit, ownLimit))
	runtime.AddCleanup(new(*byte), keepHeapHeadroom, ownLimit)
}

// sizes are the runtime's, in bytes.
type sizes struct {
	// live is what the last collection kept, and scanned the part of that which can hold pointers.
	live, scanned int64
	// overhead is what the runtime holds besides objects and free pages, such as the holes between objects.
	overhead int64
}

func readSizes() sizes {
	read := func(name string) int64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	class := func(name string) int64 { return read("/memory/classes/" + name + ":bytes") }
	return sizes{
		live: read("/gc/heap/live:bytes"), scanned: read("/gc/scan/heap:bytes"),
		overhead: class("total") - class("heap/released") - class("heap/free") - class("heap/objects"),
	}
}

// targets also gives a limit, because the percentage can outlast a collection in which the live size has leapt. The limit
// also makes the runtime give back the pages that large values have left free. It must leave room for the overhead, or the
// collector would run without a pause.
//
// A collection costs by the bytes that it scans, so a heap of large values needs little room.
func (s sizes) targets() (percent int, limit int64) {
	headroom := max(min(heapHeadroom, heapGoal-s.live), min(s.scanned, s.live)/3, s.live/8)
	limit = s.live + max(headroom+max(runtimeBytes, headroom/2), headroom/2+s.overhead)
	return int(100 * headroom / max(s.live, smallestHeap)), limit
}
