package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

var seed = flag.Uint64("seed", 1, "seed of the random changes")

// slots is how many keys a modelled table can hold.
const slots = 240

// keyKind is a primary key to try. A slot is one key as SQL Server sees it; a spelling is one of the ways
// to write it that the server takes for equal.
type keyKind struct {
	name    string
	columns []string // names and types
	values  func(slot, spelling int) []string
}

var keyKinds = []keyKind{
	{"composite", []string{"region smallint", "code varchar(8)", "line int"}, func(slot, _ int) []string {
		return []string{fmt.Sprint(slot%3 - 1), fmt.Sprintf("%c", "aBcD"[slot/3%4]), fmt.Sprint(slot / 12)}
	}},
	{"string", []string{"name nvarchar(20)"}, func(slot, spelling int) []string {
		name := fmt.Sprint([]string{"a", "Z", "é", "o'k", "b-", "_x", "宽x", " c"}[slot%8], slot/8)
		return []string{[]string{name, strings.ToUpper(name), name + " "}[spelling%3]}
	}},
	// SQL Server orders GUIDs by their last group first.
	{"guid", []string{"id uniqueidentifier"}, func(slot, _ int) []string {
		bits := rand.NewPCG(uint64(slot), 0).Uint64()
		return []string{fmt.Sprintf("%08X-%04X-4000-%04X-%012X", bits>>32, slot, bits&0xFFFF, (bits>>16&7)<<45)}
	}},
	// Neighbours are 1/300 s apart, which no decimal fraction holds.
	{"datetime", []string{"moment datetime"}, func(slot, _ int) []string {
		milliseconds := time.Duration(slot/3*10+[]int{0, 3, 7}[slot%3]) * time.Millisecond
		return []string{time.Date(1999, 12, 31, 23, 59, 59, 600e6, time.UTC).Add(milliseconds).Format("2006-01-02T15:04:05.999")}
	}},
}

// model is what dbo.T must hold. Each of its changes returns the T-SQL that does the same to the table.
type model struct {
	kind   keyKind
	random *rand.Rand
	rows   map[int]modelRow // by slot
	// touch is what each UPDATE also sets.
	touch string
}

func newModel(kind keyKind, stream int) *model {
	return &model{kind: kind, random: rand.New(rand.NewPCG(*seed, uint64(stream))), rows: map[int]modelRow{}}
}

type modelRow struct {
	key    []string
	amount int
	note   string // or NULL
}

func (r modelRow) String() string {
	return fmt.Sprintf("%s|%d|%s", strings.Join(r.key, "|"), r.amount, r.note)
}

func literal(text string) string {
	if text == "NULL" {
		return text
	}
	return "N'" + strings.ReplaceAll(text, "'", "''") + "'"
}

func (m *model) keyNames() []string {
	names := make([]string, len(m.kind.columns))
	for i, column := range m.kind.columns {
		names[i] = strings.Fields(column)[0]
	}
	return names
}

func (m *model) definition() string {
	return fmt.Sprintf("%s NOT NULL, amount int NOT NULL, note nvarchar(max) NULL, PRIMARY KEY (%s)",
		strings.Join(m.kind.columns, " NOT NULL, "), strings.Join(m.keyNames(), ", "))
}

// equate returns "column = value" for each key column, joined by separator.
func (m *model) equate(key []string, separator string) string {
	terms := m.keyNames()
	for i := range terms {
		terms[i] += " = " + literal(key[i])
	}
	return strings.Join(terms, separator)
}

func (m *model) newNote() string {
	if m.random.IntN(4) == 0 {
		return "NULL"
	}
	return fmt.Sprint("note ", m.random.IntN(1000))
}

// fill puts a new row in a slot, and returns its literals.
func (m *model) fill(slot int) string {
	row := modelRow{m.kind.values(slot, m.random.Int()), m.random.IntN(1000), m.newNote()}
	m.rows[slot] = row
	var literals string
	for _, value := range row.key {
		literals += literal(value) + ", "
	}
	return fmt.Sprintf("%s%d, %s", literals, row.amount, literal(row.note))
}

func (m *model) insert(slot int) string {
	return "INSERT dbo.T (" + strings.Join(m.keyNames(), ", ") + ", amount, note) VALUES (" + m.fill(slot) + ")"
}

func (m *model) change(slot int) string {
	row, taken := m.rows[slot]
	if !taken {
		return m.insert(slot)
	}
	where := " WHERE " + m.equate(row.key, " AND ")
	delete(m.rows, slot)
	var assignment string
	switch m.random.IntN(6) {
	case 0:
		return "DELETE dbo.T" + where
	case 1, 2:
		// The row moves to a free slot, or else is spelt anew in its own.
		if target := m.random.IntN(slots); m.rows[target].key == nil {
			slot = target
		}
		row.key = m.kind.values(slot, m.random.Int())
		assignment = m.equate(row.key, ", ")
	case 3:
		row.note = m.newNote()
		assignment = "note = " + literal(row.note)
	default:
		row.amount++
		assignment = "amount = amount + 1"
	}
	m.rows[slot] = row
	return "UPDATE dbo.T SET " + assignment + m.touch + where
}

// transaction returns up to six changes, which often fall on one key.
func (m *model) transaction() string {
	batch, slot := "BEGIN TRANSACTION; ", m.random.IntN(slots)
	for range 1 + m.random.IntN(6) {
		if m.random.IntN(3) > 0 {
			slot = m.random.IntN(slots)
		}
		batch += m.change(slot) + "; "
	}
	return batch + "COMMIT"
}

func (m *model) texts() []string {
	var texts []string
	for _, row := range m.rows {
		texts = append(texts, row.String())
	}
	return texts
}

func TestRandomChangesLeaveTheDestinationEqualToTheModel(t *testing.T) {
	t.Parallel()
	for number, kind := range keyKinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			onEachDestination(t, func(t *testing.T, p *pipeline) {
				t.Logf("-seed %d", *seed)
				p.allowStringKeys()
				followModel(t, p, newModel(kind, number))
			})
		})
	}
}

func followModel(t *testing.T, p *pipeline, m *model) {
	change := func(transactions int) {
		for range transactions {
			p.exec(m.transaction())
			time.Sleep(5 * time.Millisecond) // lets chunks and polls fall between the transactions
		}
	}
	var rows []string
	for _, slot := range m.random.Perm(slots)[:slots*2/3] {
		rows = append(rows, m.fill(slot))
	}
	p.create("T", m.definition(), rows...)
	p.set("LOAD_CHUNK_ROWS=7", "CUT_EVENTS=25")

	// The first producer loads so slowly that the changes are sure to fall inside the load.
	stopProducer := p.with("LOAD_ROWS_PER_SECOND=7").startProducer()
	p.awaitRecords("T", 1)
	stopConsumer := p.startConsumer()
	change(30)
	stopProducer()
	change(10)

	stopProducer = p.with("LOAD_ROWS_PER_SECOND=300").startProducer()
	change(60)
	p.await("T", m.texts()...)
	change(40)
	p.await("T", m.texts()...)
	if second := stopProducer(); second.Loaded == 0 {
		t.Error("the load was over before the changes were")
	}
	stopConsumer()

	change(20)
	p.sync()
	p.expect("T", m.texts()...)

	// Any other reader of the topic must reach the same rows.
	latest, loaded := map[string]string{}, map[string]bool{}
	for _, e := range p.events("T") {
		if e.op == schema.OpRead && loaded[e.key] {
			t.Errorf("key %s was loaded twice", e.key)
		}
		latest[e.key], loaded[e.key] = e.after, loaded[e.key] || e.op == schema.OpRead
	}
	var replayed []string
	for _, row := range latest {
		if row != "" {
			replayed = append(replayed, row)
		}
	}
	p.expect("T", replayed...)
}
