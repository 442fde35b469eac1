// Package drivers finds the implementation for a source's URL. No other package outside of source imports one.
package drivers

import (
	"context"
	"log/slog"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/cdc"
	"github.com/lsnflow/lsnflow/internal/source/polled"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// Options says how a source's reads meet locks.
type Options struct {
	// Impatient makes every read give way after source.ShortLockWait, for a caller that bounds its own waits.
	Impatient bool
	// CaptureWaits, if it is set, makes reads of changes outlast capture's own locks, and is told of each wait.
	CaptureWaits *slog.Logger
}

// Connect opens a source whose method may be Unready. The caller closes its Database.
func Connect(ctx context.Context, url string, options Options) (*source.Source, error) {
	db, err := sqlserver.Connect(ctx, url, options.Impatient)
	if err != nil {
		return nil, err
	}
	s := cdc.New(db, options.CaptureWaits).Source()
	s.Poller = polled.New(db)
	return s, nil
}

// Open is Connect for a caller that needs the method to work.
func Open(ctx context.Context, url string, options Options) (*source.Source, error) {
	s, err := Connect(ctx, url, options)
	if err == nil && s.Unready != nil {
		s.Database.Close()
		return nil, s.Unready
	}
	return s, err
}

// ParseStart reads LSNFLOW_START_FROM. It returns nil for the default, which is now.
func ParseStart(text string) (*source.Point, error) { return cdc.ParseStart(text) }

// Unencrypted reports whether a URL is a SQL Server's that turns encryption off across a network.
func Unencrypted(url string) bool { return mssql.Unencrypted(url) }
