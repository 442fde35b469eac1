package consumer

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/schema"
)

// Polls bring changes table by table and in pages, so a child can come before its parent, or a row before the one that
// gives up its unique value. A commit that meets such a conflict ends its session. The next one holds that tie until it
// has further events, and lets all other tables go on.

// refusals holds the tables of the ties that were refused.
type refusals map[schema.TableName]refusal

type refusal struct {
	cause string
	// next has the offset that the refused commit would have stored for each partition.
	next []int64
}

// notePolled is for tables that were polled at a cut, though the state has them read from the log.
func (ts ties) notePolled(names []schema.TableName) {
	for t, tied := range ts.of {
		tied.polled = tied.polled || slices.Contains(names, t.Name)
	}
}

// outwaitConflict turns a conflict that later polls may end into a new session. It returns any other error as it is.
func (f *follower) outwaitConflict(err error) error {
	conflict, found := errors.AsType[*destination.ConflictError](err)
	if !found {
		return err
	}
	refused := refusals{}
	for _, tied := range f.ties.all {
		involved := slices.ContainsFunc(tied.tables, func(t *table) bool { return slices.Contains(conflict.Tables, t.dest) })
		if !involved || !tied.polled {
			continue
		}
		for _, t := range tied.tables {
			tried := refusal{cause: conflict.Error()}
			for _, p := range t.partitions {
				tried.next = append(tried.next, tied.committed[p].Next)
			}
			refused[t.Name] = tried
		}
	}
	if len(refused) == 0 {
		return err
	}
	f.config.Logger.Warn("holding polled tables and those tied to them until later changes satisfy the destination's foreign keys and unique indexes",
		"tables", len(refused), "cause", conflict.Error())
	f.worker.refused = refusals{}
	maps.Copy(f.worker.refused, f.refused)
	maps.Copy(f.worker.refused, refused)
	return fmt.Errorf("polled rows conflict at the destination: %w", retry.ErrStartOver)
}

// isStillRefused reports whether a table's tie was refused, and has had no event since.
func (f *follower) isStillRefused(t *table) bool {
	tied := f.ties.of[t]
	return tied != nil && !slices.ContainsFunc(tied.tables, f.hasUntriedEvents)
}

func (f *follower) hasUntriedEvents(t *table) bool {
	tried := f.refused[t.Name].next
	return len(tried) != len(t.partitions) || slices.ContainsFunc(t.partitions, func(p *partition) bool {
		return f.feed.stream(p.Topic, p.Partition).target > tried[p.Partition]
	})
}

// standingRefusal returns the error of a run that must end with a tie still refused.
func (f *follower) standingRefusal() error {
	at := slices.IndexFunc(f.tables, f.isStillRefused)
	if at < 0 {
		return nil
	}
	name := f.tables[at].Name
	return fmt.Errorf("%w: the changes of %s wait for later polls, so run the producer and then the consumer again; if this stays: %s",
		retry.ErrGiveUp, name, f.refused[name].cause)
}
