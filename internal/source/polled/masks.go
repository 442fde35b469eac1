package polled

import (
	"context"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// checkMasks refuses the columns that are read, or polled by, if the login would read a mask in them.
func (p *Poller) checkMasks(ctx context.Context, t *source.Table) (err error) {
	visibility := t.Origin.Visibility
	if t.Origin.View {
		// A view shows its tables' masks without having any, so a column of the same name is taken for the same column.
		if visibility, err = p.db.AnyMasks(ctx); err != nil {
			return err
		}
	}
	var masked []string
	for _, c := range t.Origin.Columns {
		sameName := func(name string) bool { return strings.EqualFold(name, c.Name) }
		read := slices.Contains(t.IDs, c.ID) || sameName(t.Origin.Capture.Column)
		if read && slices.ContainsFunc(visibility.Masked, sameName) {
			masked = append(masked, t.Name.String()+"."+c.Name)
		}
	}
	return sqlserver.CheckMasked(masked, visibility)
}
