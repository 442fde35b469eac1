package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination/dialects"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/inspect/verify"
	"github.com/lsnflow/lsnflow/internal/kafka"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
)

// watchedChunks shows each chunk to a test before the reader gets it.
type watchedChunks struct {
	source.Database
	watch func(source.Chunk)
}

func (w watchedChunks) Chunk(ctx context.Context, t *source.Table, from source.Bookmark, limit int) (source.Chunk, error) {
	chunk, err := w.Database.Chunk(ctx, t, from, limit)
	w.watch(chunk)
	return chunk, err
}

func TestVerifyCountsARowOnceThoughItsScanStartsAgain(t *testing.T) {
	t.Parallel()
	// The partition being read is split once a first batch of candidates has been counted, and a second has begun.
	const rows, firstBatch = 30_000, 25_000
	p, _ := newEmbedded(t, testenv.SQLite(t))
	p.createGrid(partitionedGrid, rows)
	p.sync()
	p.execAtDestination("T", "DELETE FROM {table}")

	ctx, settings := t.Context(), p.settings()
	c := verify.Config{Pipeline: p.controlTopics(), Wait: time.Minute, Finished: func(*verify.TableReport) {}, Logger: p.logger("verify")}
	brokers, err := settings.Kafka()
	p.must(err)
	c.Rules, err = settings.Rules()
	p.must(err)
	c.Cluster, err = kafka.Connect(ctx, brokers)
	p.must(err)
	defer c.Cluster.Close()
	c.Destination, err = dialects.Open(ctx, settings.DestURL, settings.Destination(c.Rules))
	p.must(err)
	defer func() { p.must(c.Destination.Close()) }()
	c.Source, err = drivers.Connect(ctx, settings.SourceURL, drivers.Options{Impatient: true})
	p.must(err)
	defer c.Source.Database.Close()

	read, restarted := 0, false
	c.Source.Database = watchedChunks{c.Source.Database, func(chunk source.Chunk) {
		if read < firstBatch && read+len(chunk.Rows) >= firstBatch {
			p.exec("ALTER PARTITION FUNCTION [p f]() SPLIT RANGE (15)")
		}
		read += len(chunk.Rows)
		restarted = restarted || chunk.Restarted
	}}
	report, err := verify.Run(ctx, c)
	p.must(err)
	if got := report.Tables[0]; !restarted || got.Rows != rows || got.Missing != rows {
		t.Errorf("restarted: %v; want %d rows, all missing, got:\n%s", restarted, rows, got.Text())
	}
}
