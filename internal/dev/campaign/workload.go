//go:build unix

package main

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	_ "github.com/microsoft/go-mssqldb" // registers the driver
)

const (
	transactionInterval = 50 * time.Millisecond
	// Tables begin with keys 1 to 200, and stay near two thirds full.
	firstRows, highestKey = 200, 300
	// busyChanges is where a table's topic gets too long to sweep in the campaign's small chunks.
	busyChanges = 1200
	// Every table has the column secret, which the pipeline withholds. Each value to keep back begins with secretMark.
	secretMark = "s3cr3t-"
	// firstBranch is the place in the model of the first table that is not a fixed one.
	firstBranch = 12
)

var busyTables = []string{accounts, savings}

// workload writes to the source, and to the model alike. It connects directly, so no fault makes a commit uncertain.
type workload struct {
	db     *sql.DB
	random *rand.Rand

	mu    sync.Mutex
	model *model
	stamp int64
	batch []string
	// hidden holds the keys of the members that are outside the filter.
	hidden map[int64]bool
	// published counts the tables that the producer is known to have.
	published int
	// pastRests is set while nothing writes to the tables whose past is kept.
	pastRests bool
}

func openWorkload(ctx context.Context, url string, seed uint64) (*workload, error) {
	db, err := sql.Open("sqlserver", url)
	if err != nil {
		return nil, err
	}
	w := &workload{db: db, random: rand.New(rand.NewPCG(seed, 0)), model: new(model), stamp: 1, hidden: map[int64]bool{}}
	if err := w.exec(ctx, "EXEC sys.sp_cdc_enable_db"); err != nil {
		return w, err
	}
	for _, t := range []struct {
		name string
		rows int
	}{{clock, 1}, {rates, firstRows}, {accounts, firstRows}, {savings, firstRows}, {loans, firstRows}, {cards, firstRows}} {
		if err := w.create(ctx, t.name, t.rows); err != nil {
			return w, err
		}
	}
	if err := w.createMembers(ctx); err != nil {
		return w, err
	}
	if err := w.createPolled(ctx); err != nil {
		return w, err
	}
	err = w.addBranch(ctx)
	w.notePublished()
	return w, err
}

func (w *workload) close() {
	if w != nil {
		w.db.Close()
	}
}

func (w *workload) exec(ctx context.Context, batches ...string) error {
	for _, batch := range batches {
		if _, err := w.db.ExecContext(ctx, batch); err != nil {
			return fmt.Errorf("at the source, %.200s: %w", batch, err)
		}
	}
	return nil
}

// create fills a table before capturing it, so that its rows arrive by a load.
func (w *workload) create(ctx context.Context, name string, count int) error {
	if err := w.fill(ctx, name, "", count); err != nil {
		return err
	}
	return w.exec(ctx, enable(name, "dbo_"+name))
}

// fill makes a table with the usual columns, and any more whose definitions follow a comma.
func (w *workload) fill(ctx context.Context, name, moreColumns string, count int) error {
	rows, values := make([]row, count), make([]string, count)
	for i := range rows {
		rows[i] = row{id: int64(i + 1), stamp: w.stamp}
		values[i] = fmt.Sprintf("(%d, 0, %d, '%s%[1]d')", i+1, w.stamp, secretMark)
	}
	w.model.addTable(name, rows)
	return w.exec(ctx, "CREATE TABLE dbo."+name+" (id bigint NOT NULL PRIMARY KEY, balance bigint NOT NULL, stamp bigint NOT NULL, "+
		"secret varchar(30) NOT NULL"+moreColumns+")",
		"INSERT dbo."+name+" (id, balance, stamp, secret) VALUES "+strings.Join(values, ", "))
}

func enable(table, instance string) string {
	return fmt.Sprintf("EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'%s', @role_name = NULL, "+
		"@capture_instance = N'%s'", table, instance)
}

// addBranch captures one more table.
func (w *workload) addBranch(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.create(ctx, fmt.Sprint("branch", len(w.model.tables)-firstBranch+1), firstRows)
}

// addNote adds a column, and captures it only after some rows have values, which no change will then carry.
func (w *workload) addNote(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.model.table(savings)
	if err := w.exec(ctx, "ALTER TABLE dbo."+savings+" ADD note bigint NULL"); err != nil {
		return err
	}
	t.hasNote = true
	if err := w.transact(ctx, w.payInterest); err != nil {
		return err
	}
	t.noteCapturedAfter = w.model.tick
	return w.exec(ctx, enable(savings, "dbo_savings_2"))
}

func (w *workload) dropFirstInstance(ctx context.Context) error {
	return w.exec(ctx, "EXEC sys.sp_cdc_disable_table @source_schema = N'dbo', @source_name = N'savings', @capture_instance = N'dbo_savings'")
}

func (w *workload) notePublished() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.published = len(w.model.tables)
}

// tableToResync picks a published table with a short history, or else the newest.
func (w *workload) tableToResync(random *rand.Rand) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	published := w.model.tables[2:w.published] // neither the clock nor the rates
	for _, at := range random.Perm(len(published)) {
		if published[at].changeCount < busyChanges {
			return published[at].name
		}
	}
	return published[len(published)-1].name
}

func (w *workload) tableNames() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.model.tables {
		names = append(names, t.name)
	}
	return names
}

func (w *workload) changeCount(table string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.model.table(table).changeCount
}

func (w *workload) lastTick() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.model.tick
}

// start runs transactions until stop is called.
func (w *workload) start(ctx context.Context, fail func(error)) (stop func()) {
	writing, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for sleep(writing, transactionInterval) {
			if err := w.run(ctx, w.mixture); err != nil {
				fail(err)
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// run makes one transaction.
func (w *workload) run(ctx context.Context, statements func()) error {
	return w.whilePaused(func(*model) error { return w.transact(ctx, statements) })
}

// whilePaused holds back every other transaction until work returns.
func (w *workload) whilePaused(work func(*model) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return work(w.model)
}

func (w *workload) transact(ctx context.Context, statements func()) error {
	w.batch = []string{"BEGIN TRANSACTION"}
	statements()
	w.add(w.model.table(clock), 1, 1, 1)
	w.model.commit()
	return w.exec(ctx, strings.Join(append(w.batch, "COMMIT"), "; "))
}

func (w *workload) mixture() {
	if w.random.IntN(150) == 0 {
		w.payInterest()
		return
	}
	from, to, amount := w.pickTable(), w.pickTable(), 1+w.random.Int64N(100)
	w.move(from, -amount)
	w.move(to, amount)
	w.addToThePast(amount)
	w.addToPolled(amount)
}

// payInterest changes more rows than one cut holds.
func (w *workload) payInterest() {
	w.add(w.model.table(accounts), 1, highestKey, -1)
	w.add(w.model.table(savings), 1, highestKey, 1)
}

func (w *workload) pickTable() *table {
	tables := w.model.tables
	switch draw := w.random.IntN(10); draw {
	case 0:
		return tables[len(tables)-1]
	case 1:
		return tables[firstBranch+w.random.IntN(len(tables)-firstBranch)]
	case 2:
		return w.model.table(members)
	default:
		return w.model.table(busyTables[draw%2])
	}
}

// move is one side of a transfer: it opens a row or changes its balance, and may then close it or change its key.
func (w *workload) move(t *table, amount int64) {
	id, other := 1+w.random.Int64N(highestKey), 1+w.random.Int64N(highestKey)
	if t.name == members {
		w.moveMember(t, id, other, amount)
		return
	}
	if _, exists := t.rows[id]; !exists {
		w.insert(t, id, amount)
		return
	}
	w.add(t, id, id, amount)
	_, taken := t.rows[other]
	switch moved, draw := t.rows[id], w.random.IntN(2); {
	case draw == 0:
		w.remove(t, id)
	case !taken:
		w.write("UPDATE dbo.%s SET id = %d, stamp = %d%s WHERE id = %d", t.name, other, w.stamp+1, t.touch(), id)
		moved.id, moved.stamp = other, w.stamp
		w.model.put(t, id, row{})
		w.model.put(t, other, moved)
	}
}

func (w *workload) insert(t *table, id, balance int64) {
	w.write("INSERT dbo.%s (id, balance, stamp, secret) VALUES (%d, %d, %d, '%s%[2]d')", t.name, id, balance, w.stamp+1, secretMark)
	w.model.put(t, id, row{id: id, balance: balance, stamp: w.stamp})
}

func (w *workload) remove(t *table, id int64) {
	w.write("DELETE dbo.%s WHERE id = %d", t.name, id)
	w.model.put(t, id, row{})
}

// add changes the balances of a range of keys.
func (w *workload) add(t *table, low, high, amount int64) {
	var note int64
	setMore := t.touch()
	if t.hasNote {
		note = 1 + w.random.Int64N(1000)
		setMore += fmt.Sprint(", note = ", note)
	}
	w.write("UPDATE dbo.%s SET balance = balance + (%d), stamp = %d%s WHERE id >= %d AND id <= %d", t.name, amount, w.stamp+1, setMore, low, high)
	for id := low; id <= high; id++ {
		if r, exists := t.rows[id]; exists {
			w.model.put(t, id, row{id, r.balance + amount, w.stamp, note})
		}
	}
}

// write adds a statement to the transaction, and makes its stamp the current one.
func (w *workload) write(format string, args ...any) {
	w.stamp++
	w.batch = append(w.batch, fmt.Sprintf(format, args...))
}

// confirmModel checks that the source ended as the model did, and learns each transaction's LSN from the clock's change table.
func (w *workload) confirmModel(ctx context.Context) error {
	m := w.model
	for _, t := range m.tables {
		if err := compareRows(ctx, w.db, t, "dbo."+t.name+sourceFilter(t)); err != nil {
			return fmt.Errorf("the source departs from the model: %w", err)
		}
	}
	err := eachRow(ctx, w.db, "SELECT __$start_lsn, balance FROM cdc.dbo_clock_CT WHERE __$operation = 4 ORDER BY __$start_lsn", func(rows *sql.Rows) error {
		var lsn []byte
		var tick int
		if err := rows.Scan(&lsn, &tick); err != nil {
			return err
		}
		if m.lsns = append(m.lsns, fmt.Sprintf("%x:%x:%x", lsn[:4], lsn[4:8], lsn[8:])); tick != len(m.lsns) {
			return fmt.Errorf("the source captured transaction %d in place %d", tick, len(m.lsns))
		}
		return nil
	})
	if err == nil && len(m.lsns) != m.tick {
		err = fmt.Errorf("the source captured %d of %d transactions", len(m.lsns), m.tick)
	}
	return err
}

// compareRows returns nil if a table of the source or the destination holds just the model's rows. from is as after FROM.
func compareRows(ctx context.Context, db *sql.DB, t *table, from string) error {
	note := "0"
	if t.hasNote {
		note = "COALESCE(note, 0)"
	}
	found := map[int64]row{}
	if err := eachRow(ctx, db, "SELECT id, balance, stamp, "+note+" FROM "+from, func(rows *sql.Rows) error {
		var r row
		err := rows.Scan(&r.id, &r.balance, &r.stamp, &r.note)
		found[r.id] = r
		return err
	}); err != nil {
		return err
	}
	return firstDifference(t, found)
}

func firstDifference(t *table, found map[int64]row) error {
	for _, id := range slices.Concat(slices.Sorted(maps.Keys(t.rows)), slices.Sorted(maps.Keys(found))) {
		if found[id] != t.rows[id] {
			return fmt.Errorf("key %d of %s is %+v, not %+v", id, t.name, found[id], t.rows[id])
		}
	}
	return nil
}

func eachRow(ctx context.Context, db *sql.DB, query string, scan func(*sql.Rows) error, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
