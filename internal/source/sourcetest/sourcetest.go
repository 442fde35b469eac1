// Package sourcetest is the contract of package source, as a test that every capture method must pass.
package sourcetest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Driver is a new database with two captured, empty tables A and B, each of (id int PRIMARY KEY, v int).
type Driver struct {
	Source *source.Source
	// Commit runs standard SQL statements in one transaction.
	Commit func(statements ...string)
	// Expire removes a table's captured changes but for the latest commit's, as the server would in time.
	Expire func(table string)
	// SharedLog is true if that takes every table's changes, and spares those that a capture has begun to read.
	SharedLog bool
}

// Run tests a method. open is called once for each part.
func Run(t *testing.T, open func(*testing.T) Driver) {
	for name, test := range map[string]func(*stream){
		"it gives what it promises":             testPromise,
		"it places changes in their commits":    testPlaces,
		"it restarts at every cut":              testRestarts,
		"a whole cut ends between commits":      testWholeCuts,
		"it ends where it is told to":           testUntil,
		"changes that are gone are a gap":       testGap,
		"it confirms no read that has a hole":   testExpiryDuringARead,
		"chunks and lookups give the same rows": testReads,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(begin(t, open(t)))
		})
	}
}

// transactions move amounts between the tables, so that the sum of v is zero between any two of them.
var transactions = [][]string{
	{"INSERT INTO A VALUES (1, 5)", "INSERT INTO A VALUES (2, 0)", "INSERT INTO B VALUES (1, -5)"},
	{"UPDATE B SET v = -7 WHERE id = 1", "UPDATE A SET v = 2 WHERE id = 2"},
	{"DELETE FROM A WHERE id = 1", "INSERT INTO A VALUES (1, 4)", "INSERT INTO B VALUES (2, 1)"},
	{"DELETE FROM A WHERE id = 2", "UPDATE B SET v = 3 WHERE id = 2"},
}

var (
	finalRows    = map[string]int64{"A 1": 4, "B 1": -7, "B 2": 3}
	everyChangeA = []string{"c 1=5", "c 2=0", "u 2=2 was 0", "d 1 was 5", "c 1=4", "d 2 was 2"}
)

func (s *stream) commitAll() {
	for _, statements := range transactions {
		s.driver.Commit(statements...)
	}
}

func testPromise(s *stream) {
	s.commitAll()
	s.drain(nil)
	promise := s.driver.Source.Method.Promise()
	if promise.Deletes && !maps.Equal(s.stored.Rows, finalRows) {
		s.t.Errorf("the changes add up to %v, want %v", s.stored.Rows, finalRows)
	}
	if got := s.stored.Changes["A"]; promise.EveryChange && promise.OldValues && !slices.Equal(got, everyChangeA) {
		s.t.Errorf("A's changes are %q, want %q", got, everyChangeA)
	}
}

// interleaved is one transaction that goes to and fro between the tables.
var interleaved = []string{
	"INSERT INTO B VALUES (8, 0)", "INSERT INTO A VALUES (8, 0)", "UPDATE A SET v = 1 WHERE id = 8", "DELETE FROM B WHERE id = 8",
	"UPDATE A SET v = 2 WHERE id = 8", "DELETE FROM A WHERE id = 8",
}

func testPlaces(s *stream) {
	if !s.driver.Source.Method.Promise().WholeTransactions {
		s.t.Skip("the method does not promise whole transactions")
	}
	s.driver.Commit(interleaved...)
	s.driver.Commit("INSERT INTO A VALUES (9, 0)")
	s.drain(nil)
	a, b := s.stored.Places["A"], s.stored.Places["B"]
	var inTable []int64
	for _, place := range slices.Concat(a, b) {
		inTable = append(inTable, place.TableOrder)
	}
	if want := []int64{1, 2, 3, 4, 1, 1, 2}; !slices.Equal(inTable, want) {
		s.t.Fatalf("the places in A and then B are %v, want %v", inTable, want)
	}
	var last int64
	for i, place := range []schema.Transaction{b[0], a[0], a[1], b[1], a[2], a[3]} {
		if place.TotalOrder <= last {
			s.t.Errorf("%s has the total order %d, after %d", interleaved[i], place.TotalOrder, last)
		}
		last = place.TotalOrder
	}
}

var errCrash = errors.New("the worker has crashed")

// A worker cuts after some changes, and crashes one change later. It must lose and repeat nothing.
func testRestarts(s *stream) {
	s.commitAll()
	s.driver.Commit(interleaved...)
	start := s.stored.clone()
	s.drain(nil)
	want, wantPlaces := s.stored.Changes, s.stored.Places
	for cutEvery := 1; cutEvery <= len(want["A"])+len(want["B"]); cutEvery++ {
		s.stored = start.clone()
		s.drain(func(emitted int) error {
			if emitted > cutEvery {
				return errCrash
			}
			if emitted == cutEvery {
				s.must(s.cut())
			}
			return nil
		})
		if !maps.EqualFunc(s.stored.Changes, want, slices.Equal) {
			s.t.Errorf("with a cut after %d changes: got %q, want %q", cutEvery, s.stored.Changes, want)
		}
		if !maps.EqualFunc(s.stored.Places, wantPlaces, slices.Equal) {
			s.t.Errorf("with a cut after %d changes: got the places %v, want %v", cutEvery, s.stored.Places, wantPlaces)
		}
	}
}

func testWholeCuts(s *stream) {
	if !s.driver.Source.Method.Promise().WholeTransactions {
		s.t.Skip("the method does not promise whole transactions")
	}
	var whole, partial int
	s.onCut = func(stored state) {
		if stored.Progress.Window != nil {
			partial++
			return
		}
		whole++
		var sum int64
		for _, v := range stored.Rows {
			sum += v
		}
		if sum != 0 {
			s.t.Errorf("a whole cut has %v", stored.Rows)
		}
	}
	for _, statements := range transactions {
		s.driver.Commit(statements...)
		s.drain(func(int) error { return s.cut() })
	}
	if whole < len(transactions) || partial == 0 {
		s.t.Errorf("only %d whole and %d other cuts were checked", whole, partial)
	}
}

func testUntil(s *stream) {
	start := s.stored.clone()
	s.driver.Commit(transactions[0]...)
	s.drain(nil)
	want := s.stored.clone()
	s.driver.Commit(transactions[1]...)
	s.drain(nil)

	s.stored = start
	s.open(source.Options{Until: &want.Progress})
	var err error
	for turns := 0; err == nil && turns < 100; turns++ {
		err = s.turn(nil)
	}
	if !errors.Is(err, source.ErrReopen) {
		s.t.Fatalf("got %v, want the capture to end", err)
	}
	s.must(s.cut())
	if !s.stored.Progress.Equal(want.Progress) || !maps.Equal(s.stored.Rows, want.Rows) {
		s.t.Errorf("it ended with %+v, want %+v", s.stored, want)
	}
}

func testGap(s *stream) {
	s.commitAll()
	s.awaitCapture()
	s.driver.Expire("A")
	if s.driver.SharedLog {
		if _, err := s.driver.Source.Method.Assess(s.t.Context(), s.stored.Progress, nil); !errors.Is(err, source.ErrRestored) {
			s.t.Errorf("got %v, want a gap in every table", err)
		}
		return
	}
	_, standings := s.assess()
	if standings[0].Gap == "" || standings[1].Gap != "" {
		s.t.Errorf("got gaps %q and %q, want one in A alone", standings[0].Gap, standings[1].Gap)
	}
}

func testExpiryDuringARead(s *stream) {
	s.commitAll()
	s.awaitCapture()
	s.open(source.Options{})
	_, err := s.capture.Next(s.t.Context(), windowChanges)
	s.must(err)
	s.driver.Expire("A")
	err = s.capture.Read(s.t.Context(), s.apply)
	if err == nil {
		err = s.cut()
	}
	isWhole := s.driver.SharedLog && slices.Equal(s.stored.Changes["A"], everyChangeA)
	if err == nil && !isWhole {
		s.t.Errorf("it confirmed %q", s.stored.Changes)
	}
}

func testReads(s *stream) {
	s.open(source.Options{})
	checkReads(s.t, s.driver, s.streams[0].Table)
}

// checkReads takes table A while it is empty.
func checkReads(t *testing.T, driver Driver, table *source.Table) {
	const rows, limit = 7, 3
	var (
		inserts []string
		want    []schema.Row
	)
	for id := range int64(rows) {
		inserts = append(inserts, fmt.Sprintf("INSERT INTO A (id, v) VALUES (%d, %d)", id, -id))
		want = append(want, schema.Row{schema.IntValue(id), schema.IntValue(-id)})
	}
	driver.Commit(inserts...)
	ctx, db := t.Context(), driver.Source.Database

	var loaded []schema.Row
	for chunk := (source.Chunk{}); !chunk.Last && len(loaded) <= rows; {
		var err error
		chunk, err = db.Chunk(ctx, table, chunk.Next, limit)
		must(t, err)
		if len(chunk.Rows) > limit {
			t.Errorf("a chunk has %d rows", len(chunk.Rows))
		}
		loaded = append(loaded, chunk.Rows...)
	}
	if !slices.EqualFunc(loaded, want, slices.Equal) {
		t.Errorf("the chunks have %v, want %v", loaded, want)
	}
	checkRanges(t, db, table, want)

	var found []schema.Row
	must(t, db.Lookup(ctx, table, []schema.Row{{schema.IntValue(2)}, {schema.IntValue(rows)}}, func(row schema.Row) error {
		found = append(found, row)
		return nil
	}))
	if !slices.EqualFunc(found, want[2:3], slices.Equal) {
		t.Errorf("the lookup found %v, want %v", found, want[2])
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// checkRanges takes a table with seven rows.
func checkRanges(t *testing.T, db source.Database, table *source.Table, rows []schema.Row) {
	skip := func(from source.Bookmark, count int) source.Bookmark {
		to, err := db.Skip(t.Context(), table, from, count)
		must(t, err)
		return to
	}
	second := skip(source.Bookmark{}, 2)
	fifth := skip(second, 3)
	if beyond := skip(fifth, 3); beyond.After != nil {
		t.Errorf("a range ends at %v, past the table's end", beyond.After)
	}
	for _, c := range []struct {
		end     source.Bookmark
		asked   int
		want    []schema.Row
		reached bool
	}{{fifth, 3, rows[2:5], true}, {fifth, 2, rows[2:5], true}, {fifth, 9, rows[2:5], true}, {fifth, 1, rows[2:4], false}, {second, 9, rows[2:], false}} {
		chunk, reached, err := source.ChunkUpTo(t.Context(), db, table, second, c.end, c.asked)
		if err != nil || reached != c.reached || !slices.EqualFunc(chunk.Rows, c.want, slices.Equal) {
			t.Errorf("%d rows up to %v: got %v, %t and %v, want %v and %t", c.asked, c.end.After, chunk.Rows, reached, err, c.want, c.reached)
		}
	}
}
