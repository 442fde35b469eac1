package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/schema"
)

func TestSeveralReadersLoadEachRowOnceAndInOrder(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	// The groups of a are of every size, so ranges end within one, at its end, and far beyond it.
	var rows, want []string
	for a := range 24 {
		for b := range a {
			rows, want = append(rows, fmt.Sprint(a, ", ", b)), append(want, fmt.Sprintf("r  > %d|%d", a, b))
		}
	}
	tables := []string{"T", "U", "Small"}
	sizes := []int{len(rows), 70, 3}
	for i, table := range tables {
		p.create(table, "a int, b int, PRIMARY KEY (a, b)", rows[:sizes[i]]...)
	}
	p.with("LOAD_READERS=4", "LOAD_CHUNK_ROWS=7", "TOPIC_PARTITIONS=1").publish()
	for i, table := range tables {
		var got []string
		for _, e := range p.events(table) {
			got = append(got, e.String())
		}
		if !slices.Equal(got, want[:sizes[i]]) {
			t.Errorf("%s: got %q, want %q", table, got, want[:sizes[i]])
		}
	}
}

func TestRangesThatChangeUnderTheirReadersLeaveNoHoleAndNoOverlap(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.create("T", "id int PRIMARY KEY, v int", idRows("%d00, 0", 1, 120)...)
	var (
		mu     sync.Mutex
		r      = rand.New(rand.NewPCG(16, 1))
		ranges int
	)
	link := newRelay(p, p.settings().SourceURL)
	link.decide(func(request []byte) bool {
		mu.Lock()
		defer mu.Unlock()
		if bytes.Contains(request, schema.ToUTF16(" OFFSET ")) {
			ranges++
		}
		// Each change falls between the search for a range's end and the read of its rows, among the ranges that are under way.
		if bytes.Contains(request, schema.ToUTF16("FROM [dbo].[T] t WHERE")) && bytes.Contains(request, schema.ToUTF16("TOP")) && ranges < 20 {
			near := 5*ranges + r.IntN(10)
			statement := fmt.Sprintf("DELETE FROM T WHERE id BETWEEN %[1]d00 AND %[1]d00 + 200; UPDATE T SET v = v + 1 WHERE id = %[1]d00 - 300", near)
			if r.IntN(2) == 0 {
				crowd := strings.Join(idRows(fmt.Sprintf("(%d00 + %%d, 1)", near), 1, 12), ", ")
				statement = fmt.Sprintf("DELETE FROM T WHERE id BETWEEN %[1]d01 AND %[1]d99; INSERT T VALUES %s", near, crowd)
			}
			if err := p.execBatch(statement); err != nil {
				t.Error(err)
			}
		}
		return true
	})
	p.with("SOURCE_URL="+link.url, "LOAD_READERS=4", "LOAD_CHUNK_ROWS=5").publish()
	link.decide(func([]byte) bool { return true })
	p.sync()
	p.run(0, "verify")
	loaded := map[string]bool{}
	for _, e := range p.events("T") {
		if e.op == schema.OpRead && loaded[e.key] {
			t.Errorf("row %s was loaded twice", e.key)
		}
		loaded[e.key] = loaded[e.key] || e.op == schema.OpRead
	}
	mu.Lock()
	defer mu.Unlock()
	if ranges < 5 {
		t.Errorf("only %d ranges were read", ranges)
	}
}
