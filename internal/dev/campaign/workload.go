//go:build unix

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"
)

const (
	transactionInterval = 50 * time.Millisecond
	// Tables begin with keys 1 to 200, and stay near two thirds full.
	firstRows, highestKey = 200, 300
	// busyChanges is where a table's topic gets too long to sweep in the campaign's small chunks.
	busyChanges = 1200
	// Every table has the column secret, which the pipeline withholds. Each value to keep back begins with secretMark.
	secretMark = "s3cr3t-"
)

var busyTables = []string{accounts, savings}

// workload writes to the source, and to the model alike. The model is ahead while transactions are open.
type workload struct {
	source
	kind   sourceKind
	random *rand.Rand
	// firstBranch is the place in the model of the first table that is not a fixed one.
	firstBranch int
	// ownerChanges counts those so far.
	ownerChanges int

	mu    sync.Mutex
	model *model
	stamp int64
	// next is the transaction that is being put together.
	next transaction
	// hidden holds the keys of the members that are outside the filter.
	hidden map[int64]bool
	// published counts the tables that the producer is known to have.
	published int
	// pastRests is set while nothing writes to the tables whose past is kept.
	pastRests bool
}

func openWorkload(ctx context.Context, s source, o options) (*workload, error) {
	w := &workload{source: s, kind: o.kind, random: rand.New(rand.NewPCG(o.seed, 0)), model: new(model), stamp: 1, hidden: map[int64]bool{}}
	for _, t := range []struct {
		name string
		rows int
	}{{clock, o.kind.writers}, {rates, firstRows}, {accounts, firstRows}, {savings, firstRows}, {loans, firstRows}, {cards, firstRows}} {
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
	if o.kind.cascades {
		if err := w.createFamily(ctx); err != nil {
			return w, err
		}
	}
	w.firstBranch = len(w.model.tables)
	err := w.addBranch(ctx)
	w.notePublished()
	return w, err
}

// create fills a table before capturing it, so that its rows arrive by a load.
func (w *workload) create(ctx context.Context, name string, count int) error {
	if err := w.fill(ctx, name, "", w.firstRows(count)); err != nil {
		return err
	}
	return w.capture(ctx, name)
}

func (w *workload) firstRows(count int) []row {
	rows := make([]row, count)
	for i := range rows {
		rows[i] = row{id: int64(i + 1), stamp: w.stamp}
	}
	return rows
}

// fill makes a table with the usual columns, and any more definitions that follow a comma.
func (w *workload) fill(ctx context.Context, name, moreDefinitions string, rows []row) error {
	values := make([]string, len(rows))
	for i, r := range rows {
		values[i] = fmt.Sprintf("(%d, %d, %d, '%s%[1]d')", r.id, r.balance, r.stamp, secretMark)
	}
	w.model.addTable(name, rows)
	return w.exec(ctx, "CREATE TABLE dbo."+name+" (id bigint NOT NULL PRIMARY KEY, balance bigint NOT NULL, stamp bigint NOT NULL, "+
		"secret varchar(30) NOT NULL"+moreDefinitions+")",
		"INSERT dbo."+name+" (id, balance, stamp, secret) VALUES "+strings.Join(values, ", "))
}

// addBranch captures one more table.
func (w *workload) addBranch(ctx context.Context) error {
	return w.whilePaused(ctx, func(m *model) error {
		return w.create(ctx, fmt.Sprint("branch", len(m.tables)-w.firstBranch+1), firstRows)
	})
}

// addNote adds a column, and gives it values. The workload must be paused.
func (w *workload) addNote(ctx context.Context) error {
	if err := w.exec(ctx, "ALTER TABLE dbo."+savings+" ADD note bigint NULL"); err != nil {
		return err
	}
	w.model.table(savings).hasNote = true
	return w.transact(ctx, w.payInterest)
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

// run begins one transaction.
func (w *workload) run(ctx context.Context, statements func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.transact(ctx, statements)
}

// whilePaused lets the open transactions commit, and holds back every other until work returns.
func (w *workload) whilePaused(ctx context.Context, work func(*model) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.drain(ctx); err != nil {
		return err
	}
	return work(w.model)
}

func (w *workload) transact(ctx context.Context, statements func()) error {
	w.next = transaction{tick: w.model.tick + 1, clockKey: int64(1 + w.model.tick%w.kind.writers)}
	statements()
	w.add(w.model.table(clock), w.next.clockKey, w.next.clockKey, 1)
	w.next.stamp = w.stamp
	w.model.commit()
	return w.commit(ctx, w.next)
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
	w.addToFamily(amount)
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
		return tables[w.firstBranch+w.random.IntN(len(tables)-w.firstBranch)]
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
		w.claim(t, id, other)
		w.moveMember(t, id, other, amount)
		return
	}
	if _, exists := t.rows[id]; !exists {
		w.insert(t, id, amount)
		return
	}
	w.add(t, id, id, amount)
	_, taken := t.rows[other]
	switch {
	case w.random.IntN(2) == 0:
		w.remove(t, id)
	case !taken:
		w.changeKey(t, id, other)
	}
}

func (w *workload) changeKey(t *table, id, other int64) {
	w.claim(t, id, other)
	w.write("UPDATE dbo.%s SET id = %d, stamp = %d%s WHERE id = %d", t.name, other, w.stamp+1, t.touch(), id)
	moved := t.rows[id]
	moved.id, moved.stamp = other, w.stamp
	w.model.put(t, id, row{})
	w.model.put(t, other, moved)
}

func (w *workload) insert(t *table, id, balance int64) {
	w.claim(t, id)
	w.write("INSERT dbo.%s (id, balance, stamp, secret) VALUES (%d, %d, %d, '%s%[2]d')", t.name, id, balance, w.stamp+1, secretMark)
	w.model.put(t, id, row{id: id, balance: balance, stamp: w.stamp})
}

func (w *workload) remove(t *table, id int64) {
	w.claim(t, id)
	w.write("DELETE FROM dbo.%s WHERE id = %d", t.name, id)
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
		w.claim(t, id)
		if r, exists := t.rows[id]; exists {
			w.model.put(t, id, row{id, r.balance + amount, w.stamp, note})
		}
	}
}

// write adds a statement to the transaction, and makes its stamp the current one.
func (w *workload) write(format string, args ...any) {
	w.stamp++
	w.next.statements = append(w.next.statements, fmt.Sprintf(format, args...))
}

func (w *workload) claim(t *table, ids ...int64) {
	for _, id := range ids {
		w.next.claims = append(w.next.claims, claim{t.name, id})
	}
}
