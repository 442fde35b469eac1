//go:build unix

package main

import (
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
)

// The tables that exist from the start. Each transaction adds one to a row of the clock, which has one for each writer.
const (
	accounts = "accounts"
	savings  = "savings"
	clock    = "clock"
	// No transaction writes to rates.
	rates = "rates"
	// members is redacted and filtered. The model holds the rows that the filter lets through.
	members = "members"
	// The destination keeps a history of loans, and a log of cards.
	loans = "loans"
	cards = "cards"
)

// model is the source's whole history, as the campaign wrote it. No part of it comes from lsnflow.
type model struct {
	tables []*table
	// tick is the number of the last transaction. overtaken counts those that committed after a later one.
	tick, overtaken int
	// lsns holds the commit LSN of each transaction, from the first on.
	lsns []string
	// cascaded counts the changes that cascades have made.
	cascaded int
}

// row is a row of any table. The zero row stands for none.
type row struct {
	id, balance int64
	// stamp numbers the statement that wrote the row, so a key never has the same row twice.
	stamp int64
	// note is the column that the schema change adds. Zero stands for NULL.
	note int64
}

func (r row) withoutNote() row {
	r.note = 0
	return r
}

// change is an insert if it has no before, and a delete if it has no after.
type change struct {
	tick          int
	before, after row
	// unlogged is true if the stream cannot have it, so that only a read of the table can bring its outcome.
	unlogged bool
}

func (c change) op() string {
	switch (row{}) {
	case c.before:
		return "c"
	case c.after:
		return "d"
	}
	return "u"
}

type table struct {
	name string
	// first holds the rows from before capture began.
	first, rows map[int64]row
	changes     map[int64][]change
	changeCount int

	created int
	digest  digest
	// digests holds the digest after each transaction, from created on.
	digests []digest

	// polled is nil for a table with CDC.
	polled *polledTable

	hasNote bool
	// noteCapturedAfter is the last tick before the note is captured, or zero.
	noteCapturedAfter int
}

// digest sums hashes of the rows, as audit.sql does.
type digest struct{ Count, Rows, Notes int64 }

func (d *digest) add(r row, sign int64) {
	if r == (row{}) {
		return
	}
	d.Count += sign
	d.Rows += sign * hash(fmt.Sprintf("%d:%d:%d", r.id, r.balance, r.stamp))
	if r.note != 0 {
		d.Notes += sign * hash(fmt.Sprintf("%d:%d", r.id, r.note))
	}
}

// hash returns 48 bits, so that a table's sum cannot overflow.
func hash(text string) int64 {
	sum := md5.Sum([]byte(text))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 16)
}

func (m *model) addTable(name string, rows []row) *table {
	t := &table{name: name, first: map[int64]row{}, rows: map[int64]row{}, changes: map[int64][]change{}, created: m.tick}
	for _, r := range rows {
		t.first[r.id], t.rows[r.id] = r, r
		t.digest.add(r, 1)
	}
	t.digests = []digest{t.digest}
	m.tables = append(m.tables, t)
	return t
}

func (m *model) table(name string) *table {
	if at := slices.IndexFunc(m.tables, func(t *table) bool { return t.name == name }); at >= 0 {
		return m.tables[at]
	}
	return nil
}

// put gives a key a new row, or none, in the open transaction.
func (m *model) put(t *table, id int64, after row) {
	before := t.rows[id]
	if t.rows[id] = after; after == (row{}) {
		delete(t.rows, id)
	}
	t.digest.add(before, -1)
	t.digest.add(after, 1)
	t.changes[id] = append(t.changes[id], change{tick: m.tick + 1, before: before, after: after})
	t.changeCount++
}

// putUnlogged is put for what a foreign key's cascade does.
func (m *model) putUnlogged(t *table, id int64, after row) {
	m.put(t, id, after)
	t.changes[id][len(t.changes[id])-1].unlogged = true
	m.cascaded++
}

func (m *model) commit() {
	m.tick++
	for _, t := range m.tables {
		t.digests = append(t.digests, t.digest)
	}
}

// tickAt returns the last transaction that committed at or below an LSN.
func (m *model) tickAt(lsn string) int {
	return sort.Search(len(m.lsns), func(i int) bool { return m.lsns[i] > lsn })
}

// states returns each row that a key has had, or the zero row while it had none.
func (t *table) states(id int64) []row {
	states := []row{t.first[id]}
	for _, c := range t.changes[id] {
		states = append(states, c.after)
	}
	return states
}

func (t *table) capturesNote(tick int) bool {
	return t.noteCapturedAfter > 0 && tick > t.noteCapturedAfter
}
