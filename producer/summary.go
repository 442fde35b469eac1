package producer

import "github.com/lsnflow/lsnflow/schema"

// Summary counts what a Run published.
type Summary struct {
	// Loaded counts the rows read from the tables themselves.
	Loaded  int64 `json:"loaded"`
	Creates int64 `json:"creates"`
	Updates int64 `json:"updates"`
	Deletes int64 `json:"deletes"`
	// Cut and LSN are those of the last commit.
	Cut int64      `json:"cut"`
	LSN schema.LSN `json:"lsn"`
}

func (s *Summary) events() int64 { return s.Loaded + s.Creates + s.Updates + s.Deletes }

func (s *Summary) count(op schema.Op) {
	switch op {
	case schema.OpRead:
		s.Loaded++
	case schema.OpCreate:
		s.Creates++
	case schema.OpUpdate:
		s.Updates++
	case schema.OpDelete:
		s.Deletes++
	}
}
