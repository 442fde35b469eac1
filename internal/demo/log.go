package demo

import (
	"context"
	"log/slog"

	"github.com/lsnflow/lsnflow/internal/stall"
)

// withoutSlowReads drops the producer's warning of a slow source. The stand-in runs in this process, so that warning would
// only tell that the machine is busy.
type withoutSlowReads struct{ slog.Handler }

func (h withoutSlowReads) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == stall.SlowReads {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h withoutSlowReads) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withoutSlowReads{h.Handler.WithAttrs(attrs)}
}

func (h withoutSlowReads) WithGroup(name string) slog.Handler {
	return withoutSlowReads{h.Handler.WithGroup(name)}
}
