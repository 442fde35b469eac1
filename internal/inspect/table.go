package inspect

import (
	"cmp"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// Table is one table, as far as the servers that answered know it. Any pointer may be nil.
type Table struct {
	Name  schema.TableName
	Topic string
	// Partitions is how many the topic has, or would be created with.
	Partitions int32
	// Stored and Published are the producer's record, and the definition in the topic, while the table is published.
	Stored    *control.Table
	Published *schema.Table
	// Origin is the table at the source, and Source how its newest recording would be read.
	Origin *source.Origin
	Source *source.Table
	// Problem is what would stop the producer at this table, with the remedy.
	Problem error
	// HashKeyProblem would stop a producer that has these settings' hash key.
	HashKeyProblem error
	// Method is the one that the producer's next start would capture the table by.
	Method rules.Method
	// Reload says why that start would load the table again without being asked, if it would.
	Reload string
	// Mode is the one that the settings give the table at a destination.
	Mode rules.Mode
}

// Definition returns the table as consumers will get it, or nil if that is not known.
func (t *Table) Definition() *schema.Table {
	if t.Source != nil {
		return t.Source.Published()
	}
	return t.Published
}

// Stream needs Source.
func (t *Table) Stream() *source.Stream {
	return &source.Stream{Table: t.Source, Cursor: &cmp.Or(t.Stored, new(control.Table)).Cursor}
}

// WithheldColumns names the columns that the producer's next start would keep back, or without the source those that
// its last one did.
func (t *Table) WithheldColumns() []string {
	if t.Source == nil {
		return t.Stored.WithheldNames()
	}
	var names []string
	for _, column := range t.Source.Withheld {
		names = append(names, column.Name)
	}
	return names
}

// Rule returns the one that the producer's next start would apply, or without the source StoredRule.
func (t *Table) Rule() *rules.Rule {
	if t.Source == nil {
		return t.StoredRule()
	}
	return t.Source.View.Rule()
}

// StoredRule returns the one that the table is published under, or nil.
func (t *Table) StoredRule() *rules.Rule {
	if t.Stored == nil {
		return nil
	}
	return t.Stored.Rule
}

// MissingColumns names the columns that the source has, and that the topic lacks without anyone having asked for that.
func (t *Table) MissingColumns() []string {
	if t.Source == nil {
		return t.Stored.MissingColumns()
	}
	return t.Source.Missing
}

// AcceptsRowSecurity reports whether the settings let a table be published under a security policy. It needs Origin.
func (s *Survey) AcceptsRowSecurity(t *Table) bool {
	return s.Rules.AcceptRowSecurity.Table(t.Name) || s.Rules.AcceptRowSecurity.Table(t.Origin.Name)
}
