package heap

// Blocks carves slices out of larger ones, which spares the allocator a call for each. A slice keeps its whole block in memory,
// so they must all be dropped at about the same time. Nothing is handed out twice.
type Blocks[T any] struct{ free []T }

// Next returns so many zero values.
func (b *Blocks[T]) Next(count int) (carved []T) {
	const blockLength = 1000
	if len(b.free) < count {
		b.free = make([]T, max(count, blockLength))
	}
	carved, b.free = b.free[:count:count], b.free[count:]
	return carved
}
