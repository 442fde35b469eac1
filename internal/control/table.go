package control

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Phase says how far a table is from equalling the source.
type Phase string

// The phases, in the order that a table passes them.
const (
	// Loading reads the table's rows.
	Loading Phase = "loading"
	// Sweeping deletes the topic's keys that the table no longer has.
	Sweeping Phase = "sweeping"
	// Fencing waits for the stream to pass all that was read from the table itself.
	Fencing   Phase = "fencing"
	Streaming Phase = "streaming"
	// Polled takes the place of Streaming for a table that is not read from the log. It equals the source at no LSN.
	Polled Phase = "polled"
	// Retired is a table that was dropped or filtered out. Its record stays so that consumers can finish its topic.
	Retired Phase = "retired"
)

// Table is the state's record for one table.
type Table struct {
	// Name is the one that the table was first published under; SourceID follows it through a rename.
	Name     schema.TableName `json:"name"`
	SourceID int64            `json:"source_id"`
	Phase    Phase            `json:"phase"`
	source.Cursor
	// NamedKey is set while the stream checks the key, because no index keeps it unique. The table had no repeats then.
	NamedKey bool `json:"named_key,omitempty"`
	// Keyless is set if the table has no key at its source, so that only a log can take its events.
	Keyless bool `json:"keyless,omitempty"`
	// RowSecurityAccepted is set if LSNFLOW_ACCEPT_ROW_SECURITY names the table.
	RowSecurityAccepted bool `json:"row_security_accepted,omitempty"`
	// Pause is set for a retired table that can go on where it stopped. Resumed is the cut at which it last did.
	Pause   *Pause `json:"pause,omitempty"`
	Resumed int64  `json:"resumed,omitempty"`
	// Columns is nil until a producer has recorded them.
	Columns *Columns `json:"columns,omitempty"`
	// Rule is the one that the table is published under, or nil.
	Rule *rules.Rule `json:"rule,omitempty"`
	// Break is the latest break in the topic, or nil if its events have always added up to the table.
	Break *Break `json:"break,omitempty"`

	Topic         kafka.Topic `json:"topic"`
	KeySchemaID   int         `json:"key_schema_id"`
	ValueSchemaID int         `json:"value_schema_id"`
	// Schemas pins the value schemas of the topic's events.
	Schemas []SchemaPin `json:"schemas,omitempty"`
	// Begin, LoadBegin and End hold an offset for each partition: where lsnflow began to write, where the latest load
	// did (nil if there was none), and after the last committed event.
	Begin     []int64 `json:"begin"`
	LoadBegin []int64 `json:"load_begin,omitempty"`
	End       []int64 `json:"end"`
	// ReadsFrom holds the offsets from which the rows that were read from the table itself may be ahead of the stream. It
	// is nil once the stream has passed them, and after a gap.
	ReadsFrom []int64 `json:"reads_from,omitempty"`
	// Deletes counts the tombstones below End in each partition. It is nil until a producer counts them.
	Deletes []int64 `json:"deletes,omitempty"`

	// LoadAfter is the last key loaded, or compared. LoadedRows counts towards EstimatedRows since LoadStarted.
	LoadAfter     Key       `json:"load_after,omitempty"`
	LoadedRows    int64     `json:"loaded_rows,omitempty"`
	EstimatedRows int64     `json:"estimated_rows,omitempty"`
	LoadStarted   time.Time `json:"load_started,omitzero"`
	// LoadPosition takes the place of LoadAfter for a load that is not in ascending key order. A producer that knows no
	// other order then starts the load again, and skips no row.
	LoadPosition *LoadPosition `json:"load_position,omitempty"`
	// Sweep holds the next offset to sweep in each partition, up to LoadBegin. It is nil if no sweep is due.
	Sweep []int64 `json:"sweep,omitempty"`
	// Parked lists the keys whose latest event was too large to publish.
	Parked []Key `json:"parked,omitempty"`
}

func (t Table) valid() bool {
	if !t.Rule.Valid() || (t.Pause != nil && t.Phase != Retired) {
		return false
	}
	if t.Pause != nil {
		t.Resume()
	}
	for _, offsets := range [][]int64{t.Begin, t.LoadBegin, t.End, t.Sweep, t.Deletes, t.ReadsFrom} {
		if offsets != nil && (len(offsets) != int(t.Topic.Partitions) || slices.ContainsFunc(offsets, func(o int64) bool { return o < 0 })) {
			return false
		}
	}
	return t.validPolling() && t.Topic.Partitions > 0 && t.Begin != nil && t.End != nil &&
		(t.LoadBegin != nil || t.Sweep == nil) && (t.Sweep != nil || t.Phase != Sweeping) &&
		slices.Contains([]Phase{Loading, Sweeping, Fencing, Streaming, Polled, Retired}, t.Phase)
}

func (t Table) validPolling() bool {
	if t.Polling == nil {
		return t.Phase != Polled
	}
	sweep := cmp.Or(t.Polling.Comparison, new(source.Comparison))
	return t.Polling.Capture.Polls() && t.Phase != Streaming && len(sweep.Sweep) == len(sweep.SweepEnd) &&
		(sweep.Sweep == nil || len(sweep.Sweep) == int(t.Topic.Partitions))
}

func (t Table) holdsRule() bool    { return t.Rule != nil || t.Keyless }
func (t Table) holdsPolling() bool { return t.Polling != nil }

// Method returns the one that the table is captured by.
func (t *Table) Method() rules.Method {
	switch {
	case t.Polling != nil:
		return t.Polling.Capture.Method
	case t.Binlog != nil:
		return rules.Binlog
	}
	return rules.CDC
}

// CurrentPhase returns the phase that follows the table's loads.
func (t *Table) CurrentPhase() Phase {
	if t.Polling == nil {
		return Streaming
	}
	return Polled
}

// IsLoading reports whether the topic may still differ from the source because of a load or a repair.
func (t *Table) IsLoading() bool {
	return t.Phase == Loading || t.Phase == Sweeping || t.Phase == Fencing
}

// Clone returns a record that can be changed without changing this one.
func (t *Table) Clone() *Table {
	var clone Table
	data, _ := json.Marshal(t) // it has been read from JSON, or is made to be stored as that
	_ = json.Unmarshal(data, &clone)
	return &clone
}

// Redefines reports whether a record differs from its earlier one in what consumers must learn of before they read on.
func (t *Table) Redefines(was *Table) bool {
	return was == nil || (t.Phase == Retired) != (was.Phase == Retired) || (t.Pause == nil) != (was.Pause == nil) ||
		t.Method() != was.Method() || t.Topic != was.Topic || t.ValueSchemaID != was.ValueSchemaID || !slices.Equal(t.Begin, was.Begin) ||
		!reflect.DeepEqual(t.Columns, was.Columns) || !reflect.DeepEqual(t.Rule, was.Rule) || !reflect.DeepEqual(t.Break, was.Break)
}

// LoadPosition is the last key loaded, and the order in which the rows up to it were.
type LoadPosition struct {
	Order string `json:"order"`
	After Key    `json:"after"`
}

// Bookmark returns where the table's load goes on.
func (t *Table) Bookmark(definition *schema.Table) (source.Bookmark, error) {
	position := cmp.Or(t.LoadPosition, &LoadPosition{After: t.LoadAfter})
	if position.After == nil {
		return source.Bookmark{}, nil
	}
	after, err := position.After.Values(definition)
	return source.Bookmark{Order: position.Order, After: after}, err
}

// SetBookmark stores where the table's load goes on.
func (t *Table) SetBookmark(definition *schema.Table, at source.Bookmark) {
	t.LoadAfter, t.LoadPosition = nil, nil
	if at.After == nil {
		return
	}
	after := NewKey(definition, at.After)
	if at.Order == "" {
		t.LoadAfter = after
	} else {
		t.LoadPosition = &LoadPosition{Order: at.Order, After: after}
	}
}

// Pause is where a table stopped when the settings left it out. Its record is retired meanwhile, and until it has
// published what it missed.
type Pause struct {
	// Phase is the one that the table goes on in.
	Phase Phase `json:"phase"`
	Epoch int64 `json:"epoch"`
	source.Progress
}

// PauseAt retires a table that has published all that a checkpoint stands for.
func (t *Table) PauseAt(at Checkpoint) {
	t.Pause = &Pause{Phase: t.Phase, Epoch: at.Epoch, Progress: at.Progress}
	t.Phase = Retired
}

// Resume undoes PauseAt.
func (t *Table) Resume() {
	t.Phase = t.Pause.Phase
	t.Pause = nil
}

// Break is a point after which a copy that has applied every event of a table can still differ from the source:
// the table was never loaded, changes were lost, or a resync began. No destination calls the table consistent until
// it has shown that the break left no trace.
type Break struct {
	// ID tells one break from another. Cut numbers cannot, as they start again when a pipeline's own topics are lost.
	ID string `json:"id"`
	// Cut is the first cut that follows the break.
	Cut   int64  `json:"cut"`
	Cause string `json:"cause"`
	// Resync is true if a load began at the break, so that the topic holds every row from LoadBegin on.
	Resync bool `json:"resync,omitempty"`
}

// NewBreak returns a break that the given cut will publish.
func NewBreak(cut int64, cause string) *Break {
	return &Break{ID: strings.ToLower(rand.Text()[:16]), Cut: cut, Cause: cause}
}
