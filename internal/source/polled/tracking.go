package polled

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// tracking polls SQL Server's Change Tracking, which names each key that has changed since a version.
type tracking struct {
	db     *sqlserver.Database
	origin *source.Origin
}

// The gaps of Change Tracking.
const (
	trackingExpired = "Change Tracking's cleanup removed changes before they were read"
	trackingRenewed = "it was truncated, or its Change Tracking was turned off and on"
	tableReplaced   = "it was dropped and created again"
)

// The columns of CHANGETABLE besides the primary key.
var (
	versionColumn   = source.Column{Column: schema.Column{Name: "SYS_CHANGE_VERSION", Type: schema.NewType("bigint", 0, 0, 0)}}
	operationColumn = schema.Column{Name: "SYS_CHANGE_OPERATION", Type: schema.NewType("nchar", 1, 0, 0)}
)

func (k tracking) pin() source.Pin { return source.Pin{Name: string(rules.Tracking), ID: k.origin.ID} }

func (tracking) mark() source.Column { return source.Column{} }

func (k tracking) unready() *fault.Problem {
	if k.origin.View {
		return viewError(k.origin)
	}
	if !FeedOf(k.origin).Tracked {
		return fault.New(fault.NotCaptured, "table %s does not have Change Tracking", k.origin.Name).Fix("run `lsnflow enable %s`", k.origin.Name)
	}
	return nil
}

// checkTrackedKey refuses any key but the primary key, which is all that Change Tracking keeps of a deleted row.
func checkTrackedKey(t *source.Table) error {
	if primary := primaryKey(t.Origin); len(primary) == len(t.Key) && !t.KeysMayOverlap() {
		return nil
	}
	return fault.New(fault.Key, "`capture: tracking` names the rows of %s by their primary key, which is not the key that they have here", t.Name).
		Fix("add a primary key and take out any other `key`, or use `capture: trigger`")
}

func primaryKey(origin *source.Origin) []source.Column {
	if len(origin.Indexes) == 0 || !origin.Indexes[0].Primary {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(origin.Columns), func(c source.Column) bool { return !slices.Contains(origin.Keys()[0], c.ID) })
}

func (k tracking) check(ctx context.Context, t *source.Table) error {
	return errors.Join(checkTrackedKey(t), checkPrimary(ctx, k.db, t))
}

// trackingState is a table's at one moment.
type trackingState struct {
	// current is the database's version. The table has been tracked from began, and its changes after oldest are kept.
	current, began, oldest int64
	modified               time.Time
}

// readState fails unless the table is tracked, and still has the name that CHANGETABLE is given.
func (k tracking) readState(ctx context.Context) (s trackingState, err error) {
	var oldest sql.NullInt64
	err = k.db.One(ctx, "read the Change Tracking of "+k.origin.Name.String(),
		"SELECT CHANGE_TRACKING_CURRENT_VERSION(), c.begin_version, CHANGE_TRACKING_MIN_VALID_VERSION(c.object_id), t.modify_date"+
			" FROM sys.change_tracking_tables c JOIN sys.tables t ON t.object_id = c.object_id WHERE c.object_id = @p1 AND c.object_id = OBJECT_ID(@p2)",
		[]any{k.origin.ID, sqlserver.QuoteTable(k.origin.Name)}, &s.current, &s.began, &oldest, &s.modified)
	s.oldest = oldest.Int64
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return s, fmt.Errorf("%s is no longer tracked under that name: %w", k.origin.Name, source.ErrCatalogChanged)
	case err == nil && !oldest.Valid:
		return s, fault.New(fault.SourceRights, "the source login may not read the Change Tracking of %s", k.origin.Name).
			Fix("GRANT VIEW CHANGE TRACKING on it (`lsnflow enable --print %s` writes the T-SQL)", k.origin.Name)
	}
	return s, err
}

// gap returns the cause if changes after a watermark are lost.
func (s trackingState) gap(at source.Watermark) string {
	switch {
	case s.current < at.Mark:
		return rewoundCause
	case s.began != at.Tracking.Began:
		return trackingRenewed
	case s.oldest > at.Mark:
		return trackingExpired
	}
	return ""
}

// hidesRenewal reports whether tracking could have begun anew at the very version at which it first did.
func hidesRenewal(at source.Watermark) bool { return at.Mark == at.Tracking.Began }

func (k tracking) begin(ctx context.Context) (at source.Watermark, err error) {
	state, err := k.readState(ctx)
	at = source.Watermark{Mark: state.current, Tracking: source.Tracking{Began: state.began}}
	if err == nil && hidesRenewal(at) {
		at.Tracking.Modified = state.modified
		at.Tracking.HadRows, err = k.hasUnchangedRow(ctx, at.Mark)
	}
	return at, err
}

func (k tracking) judge(ctx context.Context, standing *source.Standing) error {
	if standing.Cursor.Recording.ID != k.origin.ID {
		standing.Gap = tableReplaced
		return nil
	}
	at := standing.Cursor.Polling.Watermark
	state, gap, err := k.findGap(ctx, at)
	standing.Gap = gap
	if gap == "" && state.mayBeRenewed(at) {
		standing.Reload = "altered before Change Tracking had a version to show what that did"
	}
	return err
}

func (s trackingState) mayBeRenewed(at source.Watermark) bool {
	return hidesRenewal(at) && !s.modified.Equal(at.Tracking.Modified)
}

func (k tracking) findGap(ctx context.Context, at source.Watermark) (state trackingState, gap string, err error) {
	if state, err = k.readState(ctx); err != nil {
		return state, "", err
	}
	if gap = state.gap(at); gap != "" || !hidesRenewal(at) || !at.Tracking.HadRows {
		return state, gap, nil
	}
	// A row that the table had is either untouched, or has been updated or deleted since. TRUNCATE leaves neither.
	accounted, err := k.hasUnchangedRow(ctx, at.Mark)
	if err == nil && !accounted {
		accounted, err = k.exists(ctx, k.changes("@p1")+" c WHERE c.SYS_CHANGE_OPERATION <> N'I'", at.Mark)
	}
	if err != nil || accounted {
		return state, "", err
	}
	return state, trackingRenewed, nil
}

func (k tracking) changes(version string) string {
	return "CHANGETABLE(CHANGES " + sqlserver.QuoteTable(k.origin.Name) + ", " + version + ")"
}

func (k tracking) hasUnchangedRow(ctx context.Context, since int64) (bool, error) {
	var sameKey []string
	for _, c := range primaryKey(k.origin) {
		sameKey = append(sameKey, fmt.Sprintf("c.%[1]s = t.%[1]s", mssql.Quote(c.Name)))
	}
	return k.exists(ctx, sqlserver.QuoteTable(k.origin.Name)+" t LEFT JOIN "+k.changes("@p1")+" c ON "+strings.Join(sameKey, " AND ")+
		" WHERE c.SYS_CHANGE_VERSION IS NULL", since)
}

func (k tracking) exists(ctx context.Context, rows string, version int64) (found bool, err error) {
	err = k.db.Glance(ctx, "look for a row of "+k.origin.Name.String(), "SELECT CASE WHEN EXISTS (SELECT 1 FROM "+rows+") THEN 1 ELSE 0 END",
		[]any{version}, &found)
	return found, withGrant(err, "SELECT, VIEW CHANGE TRACKING ON "+sqlserver.QuoteTable(k.origin.Name))
}

// poll needs no snapshot. It takes the version first, and checks the watermark again after the read. It also returns the
// keys of later versions, which then come twice, or a row that is always being written would never come.
func (k tracking) poll(ctx context.Context, t *source.Table, from source.Watermark, limit int) (source.Poll, error) {
	before, gap, err := k.findGap(ctx, from)
	switch {
	case err != nil:
		return source.Poll{}, err
	case gap != "":
		return source.Poll{}, source.LostPolls(t.Name, gap)
	case before.mayBeRenewed(from):
		return source.Poll{}, fmt.Errorf("%s was altered: %w", t.Name, source.ErrCatalogChanged)
	case before.current == from.Mark:
		return source.Poll{Next: from}, nil
	}
	poll, err := k.readPage(ctx, t, from, limit)
	if err != nil {
		return poll, err
	}
	after, err := k.readState(ctx)
	if err != nil {
		return poll, err
	}
	if gap := after.gap(from); gap != "" {
		return poll, source.LostPolls(t.Name, gap)
	}
	if next := &poll.Next; poll.More && next.Page[0].Int() <= before.current {
		next.Mark = next.Page[0].Int() - 1
	} else {
		next.Mark, next.Page = before.current, nil
	}
	return poll, nil
}

// readPage leaves the Mark of Next as it was.
func (k tracking) readPage(ctx context.Context, t *source.Table, from source.Watermark, limit int) (source.Poll, error) {
	entries, operation := t.Narrowed(), len(t.Key)
	entries.Columns = append(entries.Columns, operationColumn)
	chunk, err := k.db.ReadRange(ctx, sqlserver.Range{
		Rows: entries.OrderedBy(versionColumn),
		Clauses: func(args *[]any) (string, string) {
			*args = append(*args, from.Mark)
			return k.changes(fmt.Sprint("@p", len(*args))), "1 = 1"
		},
	}, from.Page, limit)
	poll := source.Poll{Bytes: chunk.Bytes, Next: from, More: !chunk.Last}
	poll.Next.Page = chunk.Next.After
	for _, entry := range chunk.Rows {
		poll.Keys = append(poll.Keys, source.PolledKey{Key: entry[:operation], Inserted: entry[operation].Text() == "I"})
	}
	return poll, err
}
