package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

// chronicle is a model that also keeps its past.
type chronicle struct {
	*model
	commits []modelCommit
	// events holds each exact key's changes as "op|row".
	events map[string][]string
	// loaded is the number of commits after which every row was known to be at the destination.
	loaded int
}

type modelCommit struct {
	lsn  string
	rows map[int]modelRow
}

func (r modelRow) exactKey() string { return strings.Join(r.key, "|") }

// step changes a slot, and notes the events that this must make. A statement that would change nothing is left out.
func (c *chronicle) step(slot int) string {
	before := maps.Clone(c.rows)
	statement := c.change(slot)
	note := func(op string, row modelRow) {
		c.events[row.exactKey()] = append(c.events[row.exactKey()], op+"|"+row.String())
	}
	changed := false
	for slot := range slots {
		was, is := before[slot], c.rows[slot]
		if was.String() == is.String() {
			continue
		}
		changed = true
		if was.exactKey() == is.exactKey() {
			note("u", is)
			continue
		}
		if was.key != nil {
			note("d", was)
		}
		if is.key != nil {
			note("c", is)
		}
	}
	if !changed {
		return ""
	}
	return statement + "; "
}

// commit runs transactions, most of whose changes fall on a few keys.
func (c *chronicle) commit(p *pipeline, transactions int) {
	for range transactions {
		var statements string
		for left := 1 + c.random.IntN(5); left > 0 || statements == ""; left-- {
			statements += c.step(c.random.IntN([]int{6, 40, slots}[c.random.IntN(3)]))
		}
		p.exec("BEGIN TRANSACTION; " + statements + "COMMIT")
		last := c.commits[len(c.commits)-1].lsn
		var lsn schema.LSN
		p.eventually(func() error {
			var raw []byte
			p.must(p.source.QueryRowContext(p.t.Context(), "SELECT MAX(__$start_lsn) FROM cdc.dbo_T_CT").Scan(&raw))
			copy(lsn[:], raw)
			if lsn.String() <= last {
				return fmt.Errorf("no commit after %s is captured", last)
			}
			return nil
		})
		c.commits = append(c.commits, modelCommit{lsn.String(), maps.Clone(c.rows)})
		time.Sleep(3 * time.Millisecond) // lets chunks and polls fall between the transactions
	}
}

func (c *chronicle) columns() string { return strings.Join(c.keyNames(), ", ") + ", amount, note" }

func (c *chronicle) keyOf(row string) string {
	return strings.Join(strings.Split(row, "|")[:len(c.kind.columns)], "|")
}

func (c modelCommit) texts() []string { return (&model{rows: c.rows}).texts() }

func TestRandomChangesLeaveEachModeEqualToTheModel(t *testing.T) {
	t.Parallel()
	checks := map[string]func(*chronicle, *pipeline){
		"soft_delete": (*chronicle).checkSoftDeletes, "history": (*chronicle).checkHistory, "log": (*chronicle).checkLog,
	}
	for mode, check := range checks {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			onEachDestination(t, func(t *testing.T, p *pipeline) {
				t.Logf("-seed %d", *seed)
				random := rand.New(rand.NewPCG(*seed, uint64(len(t.Name()))))
				c := &chronicle{model: &model{kind: keyKinds[*seed%uint64(len(keyKinds))], random: random, rows: map[int]modelRow{}}, events: map[string][]string{}}
				p.allowStringKeys()
				p.set(p.tableFile(fmt.Sprintf("{match: dbo.T, destination: {mode: %s, metadata: %t}}", mode, random.IntN(2) == 0)))
				c.live(p)
				check(c, p)
				p.run(0, "verify")
				p.rebuildTables("dbo.T")
				check(c, p)
			})
		})
	}
}

// live changes the table through a load, resyncs, rebuilds and restarts, each with batches of another size.
func (c *chronicle) live(p *pipeline) {
	var rows []string
	for _, slot := range c.random.Perm(slots)[:slots/3] {
		rows = append(rows, c.fill(slot))
	}
	p.create("T", c.definition(), rows...)
	c.commits = []modelCommit{{schema.LSN{}.String(), maps.Clone(c.rows)}}
	oneOf := func(name string, values ...string) string { return name + "=" + values[c.random.IntN(len(values))] }
	varied := func() *pipeline {
		return p.with(oneOf("CUT_EVENTS", "1", "3", "25", "5000"), oneOf("LOAD_CHUNK_ROWS", "2", "7", "1000"),
			oneOf("CONSISTENCY", "transaction", "key"), "LOAD_ROWS_PER_SECOND=150")
	}

	// The first producer loads so slowly that the changes are sure to fall inside the load.
	stopProducer := varied().with("LOAD_CHUNK_ROWS=7", "LOAD_ROWS_PER_SECOND=7").startProducer()
	p.awaitRecords("T", 1)
	c.commit(p, 10)
	stopProducer()
	// A table's past begins with the load that is the latest when a consumer first meets it.
	_, err := varied().tryConsume()
	p.must(err)
	for round, trouble := range slices.Concat([]int{0}, c.random.Perm(4), []int{1}) {
		c.commit(p, c.random.IntN(8))
		if trouble&1 != 0 {
			p.run(0, "resync", "dbo.T")
		}
		stopProducer = varied().startProducer()
		c.commit(p, 5)
		if trouble&2 != 0 {
			p.must(varied().applyWith(rebuildT))
		}
		stopConsumer := varied().startConsumer()
		c.commit(p, 15)
		stopProducer()
		stopConsumer()
		if round == 0 {
			varied().publish()
			c.loaded = len(c.commits)
		}
	}
	varied().sync()
}

func (c *chronicle) ask(p *pipeline, query string) []string {
	p.t.Helper()
	rows, err := p.query("T", query)
	p.must(err)
	return rows
}

func (c *chronicle) checkSoftDeletes(p *pipeline) {
	p.t.Helper()
	live := c.ask(p, "SELECT "+c.columns()+" FROM {table} WHERE _deleted_at IS NULL")
	expectSameRows(p.t, "the live rows", live, c.texts())

	// SQL Server holds one row for all the spellings of a key.
	folds := p.intoSQLServer()
	identity := func(row string) string {
		if folds {
			return strings.ToUpper(strings.TrimRight(c.keyOf(row), " "))
		}
		return c.keyOf(row)
	}
	var lastValues []string
	for _, events := range c.events {
		if row, deleted := strings.CutPrefix(events[len(events)-1], "d|"); deleted {
			lastValues = append(lastValues, row)
		}
	}
	deleted := c.ask(p, "SELECT "+c.columns()+" FROM {table} WHERE _deleted_at IS NOT NULL")
	if wrong := without(deleted, lastValues); len(wrong) > 0 {
		p.t.Errorf("these deleted rows lack their last values: %q", wrong)
	}
	kept := map[string]bool{}
	for _, row := range slices.Concat(live, deleted) {
		kept[identity(row)] = true
	}
	for _, commit := range c.commits[c.loaded-1:] {
		for _, row := range commit.texts() {
			if !kept[identity(row)] {
				p.t.Fatalf("row %s of commit %s is gone", row, commit.lsn)
			}
		}
	}
}

func expectSameRows(t *testing.T, what string, got, want []string) {
	t.Helper()
	if missing, extra := without(want, got), without(got, want); len(missing)+len(extra) > 0 {
		t.Fatalf("%s lack %q, and have %q", what, missing, extra)
	}
}

func (c *chronicle) checkHistory(p *pipeline) {
	p.t.Helper()
	versions := c.ask(p, "SELECT _from_lsn, COALESCE(_to_lsn, 'open'), "+c.columns()+" FROM {table}")
	for number, commit := range c.commits[1:] {
		var got []string
		for _, version := range versions {
			if cells := strings.SplitN(version, "|", 3); cells[0] <= commit.lsn && commit.lsn < cells[1] {
				got = append(got, cells[2])
			}
		}
		want := commit.texts()
		if number+1 < c.loaded {
			// A row's history begins when the first load reaches it.
			want = without(want, without(want, got))
		}
		expectSameRows(p.t, "the rows as of "+commit.lsn, got, want)
	}

	var sameKey []string
	for _, name := range c.keyNames() {
		sameKey = append(sameKey, "a."+name+" = b."+name)
	}
	successors := "{table} b LEFT JOIN {table} a ON " + strings.Join(sameKey, " AND ") + " AND a._version = b._version - 1"
	for rule, broken := range map[string]string{
		"versions count from 1":           "b._version <> 1 AND a._version IS NULL",
		"a version ends after it begins":  "b._valid_to < b._valid_from",
		"versions do not overlap":         "a._version IS NOT NULL AND (a._valid_to IS NULL OR a._valid_to > b._valid_from)",
		"versions of adjacent rows meet":  "a._to_lsn = b._from_lsn AND a._valid_to <> b._valid_from",
		"a commit makes only one version": "b._from_lsn = b._to_lsn AND b._from_read IS NULL AND b._to_read IS NULL",
	} {
		if rows := c.ask(p, "SELECT b.* FROM "+successors+" WHERE "+broken); len(rows) > 0 {
			p.t.Errorf("%q break the rule that %s", rows, rule)
		}
	}
	if most := c.mostVersions(); len(versions) > most {
		p.t.Errorf("there are %d versions, but the source had only %d", len(versions), most)
	}
}

// mostVersions counts the rows that the source began with, and those that each commit changed.
func (c *chronicle) mostVersions() int {
	count := len(c.commits[0].rows)
	for i, commit := range c.commits[1:] {
		count += len(without(commit.texts(), c.commits[i].texts()))
	}
	return count
}

func (c *chronicle) checkLog(p *pipeline) {
	p.t.Helper()
	changes, last := map[string][]string{}, map[string]string{}
	for _, row := range c.ask(p, "SELECT _read, _op, "+c.columns()+" FROM {table} ORDER BY _seq") {
		read, event, _ := strings.Cut(row, "|")
		key := c.keyOf(event[2:])
		wasLive := last[key] != "" && last[key][0] != 'd'
		if read == "1" && event[0] == 'd' && !wasLive {
			p.t.Errorf("a sweep has deleted key %s, which had no live row", key)
		}
		last[key] = event
		if read == "0" {
			changes[key] = append(changes[key], event)
		}
	}
	for key, want := range c.events {
		if !slices.Equal(changes[key], want) {
			p.t.Errorf("key %s has the changes\n%q, want\n%q", key, changes[key], want)
		}
	}
	var live []string
	for _, event := range last {
		if event[0] != 'd' {
			live = append(live, event[2:])
		}
	}
	expectSameRows(p.t, "the keys' last rows", live, c.texts())
}
