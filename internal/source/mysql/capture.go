package mysql

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/schema"
)

// longestWindow ends one that has few changes of the published tables among many of others.
const longestWindow = time.Second

var errCaughtUp = fmt.Errorf("the tables have caught up: %w", source.ErrReopen)

// capture implements source.Capture. A window ends where the tables do, so no read of one is older than a published change.
type capture struct {
	method  *method
	conn    *logConn
	reader  *binlog.Reader
	options source.Options
	catalog *source.Catalog
	view    *logView
	streams []*stream
	byName  map[schema.TableName]*stream
	parents map[schema.TableName]*parent
	// utcOffset is that of the server's clock.
	utcOffset time.Duration

	// at is the confirmed progress. horizon bounds the window, and was read at horizonAt. wanted is its size in changes.
	at        source.Progress
	horizon   binlog.Horizon
	horizonAt time.Time
	wanted    int
	// behind is true if the last window ended before its horizon.
	behind bool
	// resumed is the part of the first transaction that is published, until the reader has passed it.
	resumed *source.Window

	// transaction is the one that is being read, and order counts its changes. emitting is set during an emit.
	transaction *binlog.Transaction
	order       int64
	emitting    *stream
	emitted     int
	change      source.Change
	// reopen says why the capture ends after the transaction, if it does. broken says why no other can go on from there.
	reopen, broken string
}

// stream is a table that a capture reads.
type stream struct {
	*source.Stream
	changeReader
	index int
	// order counts the table's changes in the transaction at lsn.
	lsn   schema.LSN
	order int64
	tape  tape
}

func (m *method) Open(ctx context.Context, catalog *source.Catalog, at source.Progress, tables []*source.Stream, options source.Options) (source.Capture, error) {
	conn, err := m.db.connectLog(ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, conn.close)
	conn.server.Arrived = options.Notify
	c := &capture{method: m, conn: conn, options: options, catalog: catalog, view: new(logView), at: at, resumed: at.Window}
	if err := c.connect(ctx); err != nil {
		return nil, m.db.explainLog(err)
	}
	now, err := conn.shown(ctx)
	if err != nil {
		return nil, err
	}
	c.byName, c.parents = map[schema.TableName]*stream{}, map[schema.TableName]*parent{}
	for i, table := range tables {
		s := &stream{Stream: table, changeReader: changeReader{method: m, table: table.Table}, index: i}
		if s.Remedy != source.NoRemedy {
			s.Cursor.ResyncedThrough = now.LSN()
			s.Cursor.Outdated = s.Cursor.Outdated || s.Remedy == source.AcceptLoss
		}
		c.streams = append(c.streams, s)
		c.byName[s.Table.Origin.Name] = s
	}
	return c, nil
}

func (c *capture) connect(ctx context.Context) error {
	if at := slices.IndexFunc(c.catalog.Tables, isLogged); at >= 0 {
		f := feedOf(c.catalog.Tables[at])
		c.view = f.log
		if err := c.method.db.confirmServer(c.conn.conn, c.conn.identity, f.server); err != nil {
			return err
		}
	}
	server, err := c.method.db.Server(ctx)
	if err != nil {
		return err
	}
	c.utcOffset = server.UTCOffset
	if err := c.readHorizon(ctx); err != nil {
		return err
	}
	c.reader, err = c.conn.server.Resume(ctx, *c.at.Binlog, c.horizon)
	return explainBreak(err, c.at)
}

func isLogged(table *source.Origin) bool { return table.Feed != nil && !table.Polled() }

func (c *capture) readHorizon(ctx context.Context) (err error) {
	c.horizonAt = time.Now()
	c.horizon, err = c.conn.horizon(ctx)
	return err
}

// Next asks the server nothing while it sends nothing.
func (c *capture) Next(ctx context.Context, changes int) (more bool, err error) {
	c.wanted = max(changes, 1)
	if until := c.options.Until; until != nil && c.at.LSN.Compare(until.LSN) >= 0 {
		return false, errCaughtUp
	}
	news, err := c.reader.HasNews(ctx)
	if err == nil && news {
		err = c.readHorizon(ctx)
	} else if c.reader.Passed(c.horizon.End) {
		c.horizonAt = time.Now()
	}
	return c.behind, err
}

// Read goes in the log's order.
func (c *capture) Read(ctx context.Context, emit func(table int, change *source.Change) error) error {
	began := time.Now()
	c.emitted, c.behind = 0, false
	visitor := binlog.Visitor{
		Wants:     c.wants,
		Rows:      func(rows binlog.Rows) error { return c.readRows(ctx, rows, emit) },
		Statement: func(s binlog.Statement) error { return c.readStatement(ctx, s) },
		Lost:      c.noteLoss,
	}
	for t, err := range c.reader.Transactions(ctx, c.horizon) {
		if err != nil {
			return err
		}
		if until := c.options.Until; until != nil && t.LSN.Compare(until.LSN) > 0 {
			return errCaughtUp
		}
		if c.behind = c.emitted >= c.wanted || time.Since(began) > longestWindow; c.behind {
			break
		}
		if t.Disordered {
			c.broken = fmt.Sprintf("a transaction after LSN %s has no GTID, or one that is out of order", c.reader.LSN())
			return fmt.Errorf("%s: %w", c.broken, source.ErrReopen)
		}
		c.transaction, c.order = t, 0
		if err := c.reader.Read(ctx, visitor); err != nil {
			return err
		}
		c.resumed = nil
		if c.reopen != "" {
			return fmt.Errorf("%s: %w", c.reopen, source.ErrReopen)
		}
	}
	c.passOutdated()
	// A transaction that has arrived before the tables show it brings no further news.
	waiting, err := c.reader.HasNews(ctx)
	if waiting && c.options.Notify != nil {
		c.options.Notify()
	}
	return err
}

// passOutdated trusts a table's changes again once all that were committed before its load have been read.
func (c *capture) passOutdated() {
	for _, s := range c.streams {
		if s.Cursor.Outdated && c.reader.LSN().Compare(s.Cursor.ResyncedThrough) >= 0 {
			s.Cursor.Outdated = false
			s.Changed()
		}
	}
}

func (c *capture) wants(table *binlog.Table, op schema.Op) bool {
	name := c.view.spell(table.Name)
	return c.byName[name] != nil || op != schema.OpCreate && c.view.foreignKeys[name] != nil || c.resumed != nil && c.resumed.Table == name
}

func (c *capture) readRows(ctx context.Context, rows binlog.Rows, emit func(int, *source.Change) error) error {
	name := c.view.spell(rows.Table.Name)
	if err := c.followCascades(ctx, name, rows); err != nil {
		return err
	}
	s, width := c.byName[name], imagesPerChange(rows.Op)
	if s == nil || c.transaction.LSN.Compare(s.Cursor.Recording.Start) < 0 {
		for range len(rows.Images) / width {
			c.isPublished(name)
		}
		return nil
	}
	if rows.Images == nil {
		c.noteGap(s, "a session logged rows without all of their values or the names of their columns")
		return nil
	}
	if isNew, err := s.use(ctx, rows.Table); isNew {
		if err == nil {
			err = c.confirmDefinition(ctx, s, rows.Table)
		}
		if err != nil {
			return err
		}
	}
	for row := range len(rows.Images) / width {
		place := c.count(s)
		if c.isPublished(name) {
			continue
		}
		stamp(&c.change, c.transaction, rows.At, row, place)
		if err := c.emit(s, rows.Op, rows.Images[row*width:][:width], emit); err != nil {
			return err
		}
	}
	return nil
}

// count returns the place of a table's next change.
func (c *capture) count(s *stream) schema.Transaction {
	if s.lsn != c.transaction.LSN {
		s.lsn, s.order = c.transaction.LSN, 0
	}
	s.order++
	c.order++
	return schema.Transaction{TotalOrder: c.order, TableOrder: s.order}
}

// isPublished takes each change of the first transaction, and reports whether an earlier session has published it.
func (c *capture) isPublished(table schema.TableName) bool {
	if c.resumed == nil {
		return false
	}
	if table == c.resumed.Table {
		rest := *c.resumed
		rest.Position.Command--
		if c.resumed = &rest; rest.Position.Command == 0 {
			c.resumed = nil
		}
	}
	return true
}

// emit leaves a value that does not fit to the check of its key, which reads the row and stops if it is still so.
func (c *capture) emit(s *stream, op schema.Op, images [][]any, emit func(int, *source.Change) error) error {
	change := &c.change
	flaw, err := s.read(change, op, images)
	switch {
	case err != nil:
		return err
	case flaw == unfitKey:
		c.noteReload(s, "a change has no key in the present columns")
		return nil
	case flaw == unmarkedValue:
		c.noteGap(s, fmt.Sprintf("a change gave %s a value that only LSNFLOW_SCHEMA_MODE=lossless can carry or mark as missing, "+
			"such as a zero date or a BIGINT UNSIGNED above the signed range", s.unmarked))
		return nil
	case flaw == unfitValue && s.Table.Keyless():
		c.noteGap(s, "a change has a value that its column does not hold, such as a zero date")
	}
	change.Outdated = s.Cursor.Outdated && change.CommitLSN.Compare(s.Cursor.ResyncedThrough) <= 0
	// The caller may take the change apart.
	whole, awaited := *change, s.Cursor.Recheck != nil
	c.emitting = s
	c.emitted++
	err = emit(s.index, change)
	c.emitting = nil
	if s.Cursor.Recheck != nil {
		s.tape.record(s.Table, &whole, awaited)
	}
	return err
}

// Confirm has nothing to check: the server sends its log without holes, or ends the connection.
func (c *capture) Confirm(context.Context) (source.Progress, error) {
	if s, t := c.emitting, c.transaction; s != nil {
		c.at = progressOf(c.reader, c.utcOffset)
		c.at.Binlog = new(c.reader.PositionWithin())
		c.at.Window = &source.Window{
			First: t.LSN, Last: t.LSN, Clock: t.Time.Add(c.utcOffset), Table: s.Table.Origin.Name, Position: source.Position{LSN: t.LSN, Command: s.order},
		}
		return c.at, nil
	}
	if c.resumed != nil {
		return c.at, nil
	}
	if c.reader.LSN() != c.at.LSN || c.broken != "" {
		c.at = progressOf(c.reader, c.utcOffset)
		c.at.Binlog.Broken = c.broken
	}
	mark := landmark{at: c.at}
	if !c.behind && c.reopen == "" {
		// Nothing older is needed, so a purge of that does no harm.
		mark.current = c.horizonAt
		c.at.Clock = c.horizonAt.UTC().Add(c.utcOffset).Truncate(time.Second)
	}
	c.method.landmarks.add(mark)
	return c.at, nil
}

func (c *capture) Barrier(ctx context.Context) (*source.Barrier, error) {
	err := c.readHorizon(ctx)
	end := c.horizon.End
	return &source.Barrier{Passed: func(context.Context) (bool, error) {
		return c.reader.Passed(end) && c.reader.LSN() == c.at.LSN, nil
	}}, err
}

// Audit finds what was done without the log: a changed setting, a lost grant, or a table that has come or gone.
func (c *capture) Audit(ctx context.Context) error {
	if err := c.conn.checkContinuity(ctx, c.at); err != nil {
		// The next start says what to do.
		return fmt.Errorf("%s: %w", err.Error(), retry.ErrStartOver)
	}
	now, err := c.method.db.Catalog(ctx)
	if err == nil && !slices.Equal(c.namesTaken(now), c.namesTaken(c.catalog)) {
		return fmt.Errorf("a table has come or gone: %w", source.ErrCatalogChanged)
	}
	return err
}

func (c *capture) namesTaken(catalog *source.Catalog) (names []schema.TableName) {
	for _, table := range catalog.Tables {
		if table.Tracked && !table.View && c.takes(table.Name) {
			names = append(names, table.Name)
		}
	}
	return names
}

func (c *capture) takes(table schema.TableName) bool {
	return c.options.Takes == nil || c.options.Takes(table)
}
