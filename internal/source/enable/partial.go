package enable

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// refusal is why a table that only a wildcard names cannot be set up. The other tables go on without it.
type refusal struct {
	table schema.TableName
	cause error
}

type refusals []refusal

func (r refusals) has(table schema.TableName) bool {
	return slices.ContainsFunc(r, func(refused refusal) bool { return refused.table == table })
}

// err lists the tables, and then each one's cause and remedy. It is nil if there are none.
func (r refusals) err() error {
	if len(r) == 0 {
		return nil
	}
	names := make([]string, len(r))
	causes := make([]error, len(r))
	for i, refused := range r {
		names[i], causes[i] = refused.table.String(), refused.cause
	}
	return fmt.Errorf("could not enable %s:\n%w", fault.Some(names, len(names)), errors.Join(causes...))
}

// Refused returns the error that names the tables which the script leaves out, or nil.
func (s *Script) Refused() error { return s.refused.err() }

// forTable prepares one table. Unless that is named in full, neither its problem nor its steps' failure stops the others.
func (p *preparer) forTable(table *source.Origin, prepare func() error) error {
	if namesInFull(p.Tables, table) {
		return prepare()
	}
	first := len(p.steps)
	err := prepare()
	for i := first; i < len(p.steps); i++ {
		p.steps[i].optionalFor = table.Name
	}
	if !fault.Permanent(err) {
		return err
	}
	p.refused = append(p.refused, refusal{table.Name, err})
	return nil
}
