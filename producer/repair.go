package producer

import (
	"context"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// beginRepair reads the next piece of a repair: a row for each key that the source has, a delete for the rest.
// It reports false if the repair's table must wait.
func (l *loader) beginRepair(ctx context.Context, request *repairRequest) bool {
	at := slices.IndexFunc(l.out.tables, func(t *table) bool { return t.record.Name == request.Table })
	if at < 0 || l.out.tables[at].source.Keyless() {
		l.worker.log.Warn("skipped a repair of a table that this producer does not publish by a key", "table", request.Table)
		l.passRepair(request, nil)
		return true
	}
	t := l.out.tables[at]
	if !t.mayBeRead(time.Now()) || !t.mayPublish() {
		return false
	}
	keys := request.rest
	if keys == nil {
		keys = l.parseKeys(t, request.Keys)
	}
	l.begin(ctx, t, func(ctx context.Context, from *source.Source) (tableRead, error) {
		read, rest, err := lookUp(ctx, from.Database, t.source, keys)
		read.advance = func() {
			l.out.readAhead(t)
			l.passRepair(request, rest)
		}
		return read, err
	})
	return true
}

// passRepair moves the state past a repair with its last piece, once all earlier repairs are done too.
func (l *loader) passRepair(request *repairRequest, rest []schema.Row) {
	request.rest = rest
	request.done = len(rest) == 0
	if next := l.commands.dropDone(); next > 0 {
		l.out.checkpoint.RepublishOffset = next
		l.out.mustCommit = true
	}
}

func (l *loader) parseKeys(t *table, texts []control.Key) []schema.Row {
	var keys []schema.Row
	for _, text := range texts {
		key, err := text.Values(t.source.Table)
		if err != nil {
			l.worker.log.Warn("skipped the repair of a key that the table cannot have", "table", t.record.Name, "key", text)
			continue
		}
		keys = append(keys, key)
	}
	return keys
}
