// Package drivers finds the implementation for a source's URL. No other package outside of source imports one.
package drivers

import (
	"context"
	"log/slog"
	"strings"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/cdc"
	"github.com/lsnflow/lsnflow/internal/source/mysql"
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
	if mysql.IsURL(url) {
		db, err := mysql.Connect(ctx, url)
		if err != nil {
			return nil, err
		}
		s, err := db.Source(ctx)
		if err != nil {
			db.Close()
		}
		return s, err
	}
	db, err := sqlserver.Connect(ctx, url, options.Impatient)
	if err != nil {
		return nil, err
	}
	s := cdc.New(db, options.CaptureWaits).Source()
	s.Poller = polled.New(db)
	return s, nil
}

// ParseStart reads LSNFLOW_START_FROM for a source. It returns nil for the default, which is now.
func ParseStart(url, text string) (*source.Point, error) {
	switch text = strings.TrimSpace(text); {
	case text == "" || strings.EqualFold(text, "now"):
		return nil, nil
	case mysql.IsURL(url):
		return mysql.ParseStart(text)
	}
	return cdc.ParseStart(text)
}

// Unencrypted reports whether a URL turns encryption off across a network, and gives the option that turns it on.
func Unencrypted(url string) (option string, off bool) {
	if mysql.IsURL(url) {
		return "tls=true", mysql.Unencrypted(url)
	}
	return "encrypt=true", mssql.Unencrypted(url)
}
