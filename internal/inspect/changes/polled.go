package changes

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// findPolledViews refuses a table that is only polled, and needs no CDC for that. It returns the polled views, which the
// log's catalog lacks and the settings may name.
func findPolledViews(ctx context.Context, from *source.Source, choice source.Choice, table string) ([]*source.Origin, error) {
	if choice == nil {
		return nil, nil
	}
	catalog, err := from.Database.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	err = from.Poller.Describe(ctx, catalog, func(origin *source.Origin) rules.Capture {
		if origin.Tracked && from.Unready == nil {
			return rules.Capture{}
		}
		return choice.Capture(origin)
	})
	if err != nil {
		return nil, err
	}
	// Any other fault of the name is told once the log's catalog is read.
	if found, _ := findTable(catalog, table); found.Polled() {
		return nil, fault.New(fault.NotCaptured, "%s has `capture: %s`, and only %s keeps past changes at the source",
			found.Name, found.Capture.Method, from.Log.Title()).
			Fix("`lsnflow tail %s` shows what has been published, and a destination with `mode: history` or `log` keeps it", found.Name)
	}
	return slices.DeleteFunc(catalog.Tables, func(origin *source.Origin) bool { return !origin.View }), nil
}
