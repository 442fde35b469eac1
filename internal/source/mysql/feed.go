package mysql

import (
	"fmt"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// feed is what the catalog shows of a table. It is its own only recording, which has every column.
type feed struct {
	origin *source.Origin
	// server is the identity of the one that described the table.
	server string
	// declared holds the columns by their ids.
	declared  map[int64]declaration
	indexes   []index
	versioned bool
	// engine is in upper case, and empty for a view.
	engine string
	// log is nil for a polled table.
	log *logView
}

func feedOf(origin *source.Origin) *feed { return origin.Feed.(*feed) }

func (f *feed) Start() schema.LSN {
	if f.log == nil {
		return schema.LSN{}
	}
	return f.log.purged.Next()
}

func (f *feed) Newest() source.Recording         { return f }
func (f *feed) Find(source.Pin) source.Recording { return f }
func (*feed) Records(source.Column) bool         { return true }
func (f *feed) Overlaps() bool                   { return f.origin.Capture.Method == rules.Column }

// Pin names what a polled table's watermark is counted in.
func (f *feed) Pin() source.Pin {
	switch {
	case f.log != nil:
		return source.Pin{Name: string(rules.Binlog), Start: f.Start()}
	case !f.Overlaps():
		return source.Pin{Name: string(rules.Compare)}
	}
	mark := f.mark()
	return source.Pin{Name: fmt.Sprintf("%s %s(%d)", mark.name, mark.dataType, mark.scale), ID: f.origin.ID}
}

func declarationOf(t *source.Table, column int) declaration {
	return feedOf(t.Origin).declared[t.IDs[column]]
}
