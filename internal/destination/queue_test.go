package destination_test

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// countRoundTrips puts a relay in front of PostgreSQL, which counts the messages that ask for an answer.
func (db *database) countRoundTrips() *atomic.Int64 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	db.must(err)
	db.Cleanup(func() { _ = listener.Close() })
	address, err := url.Parse(db.url)
	db.must(err)
	var trips atomic.Int64
	go func(host string) {
		counter := &trips
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relayCounting(client, host, counter)
			counter = new(atomic.Int64) // a later connection only observes a slow statement
		}
	}(address.Host)
	options := address.Query()
	options.Set("sslmode", "disable")
	options.Set("default_query_exec_mode", "exec") // or the first use of a statement counts twice
	address.Host, address.RawQuery = listener.Addr().String(), options.Encode()
	db.url = address.String()
	return &trips
}

func relayCounting(client net.Conn, host string, trips *atomic.Int64) {
	defer client.Close()
	server, err := net.Dial("tcp", host)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	requests := bufio.NewReader(client)
	length, err := requests.Peek(4)
	if err == nil {
		_, err = io.CopyN(server, requests, int64(binary.BigEndian.Uint32(length)))
	}
	for err == nil {
		var request []byte
		if request, err = readUpTo(requests, 'Q', 'S', 'p'); err == nil {
			trips.Add(1)
			_, err = server.Write(request)
		}
	}
}

func TestPostgresRoundTripsDoNotGrowWithTheTables(t *testing.T) {
	t.Parallel()
	tripsFor := func(count int) (steps []int64) {
		db := wholePostgres.start(t) // since a start reads the other pipelines of its database
		trips := db.countRoundTrips()
		w := db.claim(destination.Config{})
		trips.Store(0)
		var sources []*schema.Table
		for i := range count {
			sources = append(sources, table(fmt.Sprint("t", i), column("v", textType)))
		}
		tables, err := w.Prepare(t.Context(), sources, nil)
		db.must(err)
		positions := map[*destination.Table][]destination.PartitionPosition{}
		var advances []destination.Advance
		for i, target := range tables {
			at := position(0, 1)
			at.Table = sources[i].Name
			positions[target], advances = []destination.PartitionPosition{at}, append(advances, destination.Advance{PartitionPosition: at})
		}
		db.must(w.Enrol(t.Context(), positions, destination.RequireEmpty))
		steps = append(steps, trips.Swap(0))
		for _, changes := range [][]destination.Change{
			append(newRows(1, "new"), put(0, "a"), put(0, schema.Unavailable()), del(-1, nil)),
			{put(1, "b"), del(2, nil)},
			{del(3, nil)},
		} {
			var batches []destination.Batch
			for _, target := range tables {
				batches = append(batches, destination.Batch{Table: target, Changes: changes})
			}
			db.must(w.Commit(t.Context(), &destination.AppliedCut{Consistent: true}, advances, batches...))
			steps = append(steps, trips.Swap(0))
		}
		db.expect(fmt.Sprintf("SELECT v, COUNT(*) FROM t%d GROUP BY v", count-1), "a 1", "b 1", "new 497")
		return steps
	}
	few, many := fmt.Sprint(tripsFor(2)), fmt.Sprint(tripsFor(12))
	if few != many {
		t.Errorf("a first start and three commits took %s round trips for 2 tables, and %s for 12", few, many)
	}
}

func TestARefusalAmongManyTablesNamesItsRowOrParksOnlyThat(t *testing.T) {
	t.Parallel()
	db := postgres.start(t)
	db.exec("CREATE TABLE ruled (id int PRIMARY KEY, v text CONSTRAINT tidy CHECK (v <> 'secret'))")
	wide := table("wide")
	tooWide, narrow := put(1), put(2)
	for i := range 500 {
		wide.Columns = append(wide.Columns, column(fmt.Sprint("c", i), textType))
		tooWide.Row = append(tooWide.Row, schema.TextValue(strings.Repeat("secret", 3)))
		narrow.Row = append(narrow.Row, schema.Value{})
	}
	commit := func(w worker) error {
		return w.Commit(t.Context(), nil, nil,
			destination.Batch{Table: w.prepare(items()), Changes: []destination.Change{put(1, "before")}},
			destination.Batch{Table: w.prepare(wide), Changes: []destination.Change{tooWide, narrow}},
			destination.Batch{Table: w.prepare(table("ruled", column("v", textType))), Changes: []destination.Change{put(3, "secret"), put(4, "after")}})
	}
	db.expectError(commit(db.claim(destination.Config{})), fault.ErrNeedsPerson, "(id=3) of dbo.ruled", "tidy")
	db.expect("SELECT * FROM items")

	w := db.claim(destination.Config{ParkRejected: true})
	db.must(commit(w))
	w.expectParked("ruled 3", "wide 1")
	db.expect("SELECT id FROM items UNION ALL SELECT id FROM wide UNION ALL SELECT id FROM ruled", "1", "2", "4")
}
