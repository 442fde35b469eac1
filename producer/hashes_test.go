package producer

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"unsafe"
)

func TestHashesAgreeWithAPlainModel(t *testing.T) {
	type modelled struct {
		row  rowHash
		seen bool
	}
	random := rand.New(rand.NewPCG(1, 2))
	h, model := new(hashes), map[keyHash]modelled{}
	for step := range 20_000 {
		// Two shards take all keys, whose homes lie at both ends, so runs are long and wrap around.
		key := keyHash{3: byte(random.IntN(40) - 20), 5: byte(random.IntN(2)), 9: byte(random.IntN(2))}
		was, published := model[key]
		if got := h.isUnseen(key); got != (published && !was.seen) {
			t.Fatalf("step %d: unseen is %t for %+v", step, got, was)
		}
		switch choice := random.IntN(100); {
		case choice == 0:
			h.beginRound()
			for key, e := range model {
				model[key] = modelled{row: e.row}
			}
		case choice < 40:
			model[key] = modelled{hashRow(fmt.Append(nil, step)), true}
			h.put(key, model[key].row)
		case choice < 60:
			h.remove(key)
			delete(model, key)
		default:
			if row, found := h.see(key); found != published || row != was.row {
				t.Fatalf("step %d: got %x, %t, want %+v", step, row, found, was)
			}
			if published {
				model[key] = modelled{was.row, true}
			}
		}
		var seen int64
		for _, e := range model {
			if e.seen {
				seen++
			}
		}
		if h.count() != int64(len(model)) || h.countSeen() != seen {
			t.Fatalf("step %d: %d of %d are seen, want %d of %d", step, h.countSeen(), h.count(), seen, len(model))
		}
	}
}

func TestARowsHashLeavesRoomForTheCollectorWithinFortyEightBytes(t *testing.T) {
	const promised, heapGrowth = 48, 1.5
	h := new(hashes)
	for rows := 1; rows <= 200_000; rows++ {
		h.put(hashKey(fmt.Append(nil, rows)), unknownRow)
		slots := 0
		for i := range h.shards {
			slots += cap(h.shards[i].slots)
		}
		if bytes := heapGrowth * float64(slots) * float64(unsafe.Sizeof(slot{})) / float64(rows); rows > 10_000 && bytes > promised {
			t.Fatalf("each of %d rows takes %.1f bytes", rows, bytes)
		}
	}
}
