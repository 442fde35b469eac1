package web

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/inspect/parked"
	"github.com/lsnflow/lsnflow/internal/inspect/status"
	"github.com/lsnflow/lsnflow/schema"
)

// shownParked is the most keys that a table's page lists.
const shownParked = 50

// table is what a survey found of one table.
type table struct {
	known  *inspect.Table
	report *status.Table
	// lastChange is zero if the table has no event, or the brokers cannot tell.
	lastChange time.Time
	parked     []parkedKey
}

// row is a table in the list.
type row struct {
	Name       string          `json:"name"`
	Method     string          `json:"method"`
	Mode       string          `json:"mode"`
	Phase      control.Phase   `json:"phase"`
	Level      level           `json:"level"`
	Load       *status.Load    `json:"load,omitempty"`
	PublishLag *status.Seconds `json:"publish_lag,omitempty"`
	ApplyLag   *status.Seconds `json:"apply_lag,omitempty"`
	Parked     int             `json:"parked,omitempty"`
	LastChange int64           `json:"last_change,omitempty"`
}

// tablePage is what a table's page shows besides its row.
type tablePage struct {
	Topic      string      `json:"topic"`
	Notes      []string    `json:"notes"`
	Columns    []column    `json:"columns"`
	ParkedKeys []parkedKey `json:"parked_keys"`
	Events     []event     `json:"events"`
	// EventsError says why there are no Events.
	EventsError string `json:"events_error,omitempty"`
}

// column leaves out the default, which is a value.
type column struct {
	Name string `json:"name"`
	Type string `json:"type,omitempty"`
	Key  bool   `json:"key,omitempty"`
	// Treatment is published, redacted, withheld or uncaptured.
	Treatment string `json:"treatment"`
	// Redaction is the rule, such as last:4.
	Redaction string `json:"redaction,omitempty"`
}

type parkedKey struct {
	Key    string `json:"key"`
	By     string `json:"by"`
	Reason string `json:"reason"`
}

func newTables(seen *inspect.Survey, report *status.Status, lastChange map[string]time.Time) []*table {
	tables := make([]*table, len(seen.Tables))
	for i, known := range seen.Tables {
		tables[i] = &table{known: known, report: report.Tables[i], lastChange: lastChange[known.Topic]}
	}
	return tables
}

// addParked gives each table its first parked keys.
func addParked(ctx context.Context, seen *inspect.Survey, tables []*table) error {
	having := map[schema.TableName]*table{}
	for _, t := range tables {
		if t.report.Parked > 0 {
			having[t.known.Name] = t
		}
	}
	if len(having) == 0 {
		return nil
	}
	return parked.Each(ctx, parked.Config{Pipeline: seen.Pipeline, Cluster: seen.Cluster, Destination: seen.Dest}, func(row parked.Row) error {
		if t := having[row.Table]; t != nil && len(t.parked) < shownParked {
			t.parked = append(t.parked, parkedKey{Key: keyText(row.Key), By: row.By, Reason: row.Reason})
		}
		return nil
	})
}

func (t *table) isLoading() bool { return t.known.Stored != nil && t.known.Stored.IsLoading() }

func (t *table) row() row {
	report := t.report
	r := row{
		Name: report.Name, Method: string(report.Method), Mode: report.Mode, Phase: report.Phase, Level: good,
		Load: report.Load, PublishLag: tablePublishLag(report), Parked: report.Parked,
	}
	if report.Applied != nil {
		r.ApplyLag = &report.Applied.Lag
	}
	if !t.lastChange.IsZero() {
		r.LastChange = t.lastChange.UnixMilli()
	}
	if t.known.Stored == nil {
		r.Level = unknown
	} else if t.isLoading() {
		r.Level = busy
	}
	return r
}

func (t *table) page() tablePage {
	page := tablePage{Topic: t.report.Topic, Columns: t.columns(), ParkedKeys: t.parked}
	if polls := t.report.Polls; polls != nil {
		page.Notes = append(page.Notes, "The table "+polls.Text()+".")
	}
	if rule := t.report.Rule; rule != nil {
		page.Notes = append(page.Notes, "Its rule "+rule.String()+".")
	}
	if t.report.Reload != "" {
		page.Notes = append(page.Notes, "A producer with these settings will load it again: "+t.report.Reload+".")
	}
	return page
}

// columns goes by what is published, and for a new table by what will be. Settings that no producer has taken up must
// not make a column look withheld.
func (t *table) columns() []column {
	definition, withheld := t.known.Published, t.known.Stored.WithheldNames()
	if t.known.Stored == nil {
		definition, withheld = t.known.Definition(), t.known.WithheldColumns()
	}
	var columns []column
	for i, c := range cmp.Or(definition, new(schema.Table)).Columns {
		shown := column{
			Name: c.Name, Type: cmp.Or(c.SourceType, c.Type.String()), Key: slices.Contains(definition.Key, i),
			Treatment: "published", Redaction: c.Redaction,
		}
		if c.Redaction != "" {
			shown.Treatment = "redacted"
		}
		columns = append(columns, shown)
	}
	addAbsent := func(treatment string, names ...string) {
		for _, name := range names {
			if !slices.ContainsFunc(columns, func(c column) bool { return c.Name == name }) {
				columns = append(columns, column{Name: name, Treatment: treatment})
			}
		}
	}
	addAbsent("withheld", withheld...)
	addAbsent("uncaptured", t.report.MissingColumns...)
	if origin := t.known.Origin; origin != nil && definition != nil {
		for _, c := range origin.Columns {
			if c.Computed {
				addAbsent("uncaptured", c.Name)
			}
		}
	}
	return columns
}
