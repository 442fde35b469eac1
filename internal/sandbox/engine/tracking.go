package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// trackedCommit is a transaction that changed a tracked table. The zero value comes before the first.
type trackedCommit struct {
	version  int64
	at       time.Time
	previous *trackedCommit
}

// tracking is a table's Change Tracking.
type tracking struct {
	begin int64
	// log has a row for each change, oldest first: its version, its operation, and the key.
	log *table
}

var retentionUnits = map[string]struct {
	code   int
	length time.Duration
}{"MINUTES": {1, time.Minute}, "HOURS": {2, time.Hour}, "DAYS": {3, 24 * time.Hour}}

func (s *Session) trackDatabase(node *syntax.TrackingOptions) {
	name := s.tx.db.name
	changed := s.changeSettings()
	s.cleanedVersion() // under the old options
	switch was := changed.tracking; {
	case node.State == "ON" && was != nil:
		value.Raise(5088, "Change tracking is already enabled for database '%s'.", name)
	case node.State != "ON" && was == nil:
		value.Raise(5089, "Change tracking is disabled for database '%s'.", name)
	case node.State != "OFF":
		was = cmp.Or(was, &syntax.TrackingOptions{AutoCleanup: "ON", Retention: 2, Units: "DAYS"})
		changed.tracking = &syntax.TrackingOptions{
			AutoCleanup: cmp.Or(node.AutoCleanup, was.AutoCleanup), Retention: cmp.Or(node.Retention, was.Retention), Units: cmp.Or(node.Units, was.Units),
		}
	case slices.ContainsFunc(s.tx.allTables(), func(t *table) bool { return t.tracking.log != nil }):
		value.Raise(22115, "Change tracking is enabled for one or more tables in database '%s'.", name)
	default:
		changed.tracking = nil
	}
}

func (s *Session) trackTable(node *syntax.TrackTable) {
	t := s.tx.edit(s.userTable(node.Table))
	t.modified = s.server.now(value.DateTime)
	switch tracked := t.tracking.log != nil; {
	case !node.Enable && !tracked:
		value.Raise(4998, "Change tracking is not enabled on table '%s'.", t.name.Object)
	case !node.Enable:
		t.tracking = tracking{}
	case s.tx.settings().tracking == nil || isTemporary(t.name):
		value.Raise(1718, "Change tracking must be enabled on database '%s' before it can be enabled on table '%s'.", s.tx.db.name, t.name.Object)
	case tracked:
		value.Raise(4996, "Change tracking is already enabled for table '%s'.", t.name.Object)
	case !t.indexes[0].Primary:
		value.Raise(4997, "Cannot enable change tracking on table '%s'. Change tracking requires a primary key on the table.", t.name.Object)
	default:
		s.beginTracking(t)
	}
}

// beginTracking takes no version of its own, so a reader that is up to date stays valid across a TRUNCATE.
func (s *Session) beginTracking(t *table) {
	t.tracking = tracking{begin: s.tx.base.lastTracked.version, log: newHeap(make([]syntax.ColumnDef, 2+len(t.indexes[0].positions)))}
}

// track logs a statement's keys in a table that it may edit. A key that changes is deleted and inserted.
func (s *Session) track(t *table, before, after []entry) {
	if t.tracking.log == nil || len(before)+len(after) == 0 {
		return
	}
	// Writers take turns, so the version that this transaction will commit as is known.
	last := s.tx.base.lastTracked
	s.changeSettings().lastTracked = trackedCommit{last.version + 1, s.server.clock(), &last}
	add := func(operation string, e entry) {
		logged, row := []value.Value{value.OfInt(last.version + 1), text(operation)}, t.values(e)
		for _, at := range t.indexes[0].positions {
			logged = append(logged, row[at])
		}
		t.tracking.log.put(logged...)
	}
	stays := func(i int) bool { return i < min(len(before), len(after)) && before[i].key == after[i].key }
	for i, e := range before {
		if !stays(i) {
			add("D", e)
		}
	}
	for i, e := range after {
		add(either(stays(i), "U", "I"), e)
	}
}

// cleanedVersion returns the version up to which changes are gone. Cleanup is as early as it may be: a change goes the
// moment that its retention is over, by the server's clock.
func (s *Session) cleanedVersion() int64 {
	db, options := s.tx.db, s.tx.base.tracking
	db.publishing.Lock()
	defer db.publishing.Unlock()
	if options == nil || options.AutoCleanup == "OFF" {
		return db.cleaned
	}
	expiry := s.server.clock().Add(-time.Duration(options.Retention) * retentionUnits[options.Units].length)
	commit := &s.tx.base.lastTracked
	for commit.version > db.cleaned && commit.at.After(expiry) {
		commit = commit.previous
	}
	db.cleaned = max(db.cleaned, commit.version)
	return db.cleaned
}

func (s *Session) currentVersion([]value.Value) value.Value {
	return value.Value{N: s.tx.base.lastTracked.version, Valid: s.tx.settings().tracking != nil}
}

func (s *Session) minValidVersion(args []value.Value) value.Value {
	t := s.tx.table(int(args[0].N))
	if !s.sees(t) || t.tracking.log == nil {
		return value.Null
	}
	return value.OfInt(max(t.tracking.begin, s.cleanedVersion()))
}

var trackedColumns = syntax.ParseColumns(`SYS_CHANGE_VERSION bigint, SYS_CHANGE_CREATION_VERSION bigint, SYS_CHANGE_OPERATION nchar(1),
	SYS_CHANGE_COLUMNS varbinary(4100), SYS_CHANGE_CONTEXT varbinary(128)`)

// changeTable is CHANGETABLE(CHANGES): the net change of each key, the latest first. It does not check the version.
func (s *Session) changeTable(t *table, after value.Value) *table {
	if t.tracking.log == nil {
		value.Raise(22105, "Change tracking is not enabled on table '%s'.", t.name)
	}
	s.require(viewChangeTracking, t)
	const creation, operation = 1, 2
	columns, gone := slices.Clone(trackedColumns), max(after.N, s.cleanedVersion())
	for _, at := range t.indexes[0].positions {
		columns = append(columns, syntax.ColumnDef{Name: t.columns[at].Name, Type: t.columns[at].Type})
	}
	var rows [][]value.Value
	byKey := map[string][]value.Value{}
	for e := range t.tracking.log.rows().Reverse {
		logged := t.tracking.log.values(e)
		if logged[0].N <= gone {
			break
		}
		key := t.keyOf(logged[2:]...)
		if byKey[key] == nil {
			byKey[key] = append([]value.Value{logged[0], value.Null, logged[1], value.Null, value.Null}, logged[2:]...)
			rows = append(rows, byKey[key])
		}
		row, inserted := byKey[key], logged[1].S == "I"
		if inserted && !row[creation].Valid {
			row[creation] = logged[0]
		}
		// A row that is there now is new only if its earliest change is an insert.
		if row[operation].S != "D" {
			row[operation] = text(either(inserted, "I", "U"))
		}
	}
	changes := newHeap(columns)
	for _, row := range rows {
		changes.put(row...)
	}
	return changes
}

var trackedDatabasesView = wholeView(`database_id int, is_auto_cleanup_on tinyint, retention_period int, retention_period_units tinyint,
	retention_period_units_desc nvarchar(60)`, func(s *Session, out *table) {
	for _, db := range s.server.allDatabases() {
		if options := db.state.Load().tracking; options != nil {
			out.put(number(db.id), bit(options.AutoCleanup == "ON"), number(options.Retention),
				number(retentionUnits[options.Units].code), text(options.Units))
		}
	}
})

var trackedTablesView = tableView(`object_id int, is_track_columns_updated_on bit, min_valid_version bigint, begin_version bigint,
	cleanup_version bigint`, func(s *Session, t, out *table) {
	if t.tracking.log != nil {
		cleaned := s.cleanedVersion()
		out.put(number(t.id), bit(false), value.OfInt(max(t.tracking.begin, cleaned)), value.OfInt(t.tracking.begin), idOrNull(int(cleaned)))
	}
})
