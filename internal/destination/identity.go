package destination

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// NewID returns a random word that can be part of any name.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// registration is what the bookkeeping has of a pipeline as a whole.
type registration struct {
	hasTables bool
	// id is empty if the pipeline has no checkpoint, and identity if no worker has recorded the database's.
	id, identity string
}

// Init creates the bookkeeping tables and the pipeline's row if they are missing. It returns the random id that
// tells this destination from others; a copy of the database gets a new one. Once all is in place, it waits for no
// other worker.
func (d *Destination) Init(ctx context.Context) (id string, err error) {
	d.db.writes = true
	if err := d.db.connect(ctx, true); err != nil {
		return "", err
	}
	if err := d.db.checkSession(ctx); err != nil {
		return "", err
	}
	if err = d.db.call(ctx, func() error { return d.db.dialect.Activate(ctx, d.db.conn) }); err != nil {
		return "", failed("set up the destination", err)
	}
	if d.books.identity, err = d.db.identify(ctx); err != nil {
		return "", failed("identify the destination", err)
	}
	stored, err := d.books.readRegistration(ctx)
	id = stored.id
	if err == nil && (id == "" || stored.identity != d.books.identity) {
		err = d.db.transactAlone(ctx, func() (err error) {
			id, err = d.books.registerPipeline(ctx)
			return err
		})
	}
	if err != nil {
		return "", failed("set up the checkpoint tables", err)
	}
	return id, nil
}

// ID returns what Init last did, or "" if it has not run for the pipeline. It changes nothing.
func (d *Destination) ID(ctx context.Context) (string, error) {
	stored, err := d.books.readRegistration(ctx)
	return stored.id, failed("read the destination's id", err)
}

func (b *bookkeeping) readRegistration(ctx context.Context) (stored registration, err error) {
	stored.hasTables, err = b.hasBookkeeping(ctx)
	if !stored.hasTables {
		return stored, err
	}
	statement := "SELECT c.id, '' FROM " + b.own(checkpointTable) + " c"
	if b.upgraded {
		statement = "SELECT c.id, COALESCE(i.fingerprint, '') FROM " + b.own(checkpointTable) + " c LEFT JOIN " + b.own(identityTable) + " i ON i.pipeline = c.pipeline"
	}
	err = b.db.queryRow(ctx, []any{&stored.id, &stored.identity}, statement+" WHERE c.pipeline = ?", b.pipeline)
	return stored, err
}

func (b *bookkeeping) registerPipeline(ctx context.Context) (string, error) {
	// Another worker may have done the work while this one waited.
	stored, err := b.readRegistration(ctx)
	if err != nil || stored.id != "" && stored.identity == b.identity {
		return stored.id, err
	}
	if stored.hasTables {
		// A running worker takes this lock first too, so it cannot deadlock with the changes to the other tables.
		if _, _, err := b.lockCheckpoint(ctx, true); err != nil {
			return "", err
		}
	}
	if err := b.db.run(ctx, b.missingDefinitions(stored.hasTables)...); err != nil {
		return "", err
	}
	b.db.afterCommit(func() { b.upgraded = true })
	id := stored.id
	if id == "" {
		id = NewID()
		err = b.createCheckpoint(ctx, id)
	} else if stored.identity != "" {
		id = NewID()
		b.db.logger.Info("the destination is a copy, or has moved, so it gets a consumer group of its own")
		_, err = b.db.exec(ctx, "UPDATE "+b.own(checkpointTable)+" SET id = ?, version = version + 1 WHERE pipeline = ?", id, b.pipeline)
	}
	if err != nil {
		return "", err
	}
	if err := b.forgetPipeline(ctx, identityTable); err != nil {
		return "", err
	}
	_, err = b.db.exec(ctx, "INSERT INTO "+b.own(identityTable)+" (pipeline, fingerprint) VALUES (?, ?)", b.pipeline, b.identity)
	return id, err
}

// createCheckpoint starts a pipeline afresh. What an earlier one of its name left behind counts for nothing, since
// another pipeline may have had its tables meanwhile.
func (b *bookkeeping) createCheckpoint(ctx context.Context, id string) error {
	if err := b.forgetPipeline(ctx, offsetsTable, parkedTable, recordsTable, proofsTable); err != nil {
		return err
	}
	_, err := b.db.exec(ctx, "INSERT INTO "+b.own(checkpointTable)+` (pipeline, format, id, version, shared, consistent, cut_consistent,
		lsn, cut_topic_id, cut_next_offset, epoch, cut_number) VALUES (?, ?, ?, 1, ?, ?, ?, ?, '', 0, 0, 0)`,
		b.pipeline, plainFormat, id, false, false, false, schema.LSN{}.String())
	return err
}
