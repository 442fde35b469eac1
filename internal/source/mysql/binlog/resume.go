package binlog

import (
	"context"
	"errors"

	"github.com/lsnflow/lsnflow/internal/source"
)

// ErrDiverged means that the server has another transaction under a GTID that was read.
var ErrDiverged = errors.New("the binlog has another transaction under the same GTID")

// Resume is Open for a stored position, on the server that gave it or on one that has replicated all of it. It fails with
// ErrDiverged or ErrUnserved if the log does not lead through there.
func (s Server) Resume(ctx context.Context, at source.BinlogPosition, within Horizon) (*Reader, error) {
	r, err := s.resumeAtLast(ctx, at, within)
	if r == nil && err == nil {
		r, err = s.openAfter(ctx, at.GTIDs, within)
	}
	if err != nil {
		return nil, err
	}
	r.resumed, r.prepared = at.Last, nil
	for _, mark := range at.Prepared {
		r.prepared = append(r.prepared, prepared{mark: mark})
	}
	if at.Partial != nil {
		if err = r.peek(ctx, within); err == nil && (r.head == nil || !r.head.mark().Is(*at.Partial)) {
			err = ErrDiverged
		}
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Check fails as Resume would. It mostly reads a single event.
func (s Server) Check(ctx context.Context, at source.BinlogPosition, within Horizon) (err error) {
	var r *Reader
	if at.Last != nil && at.Partial == nil {
		r, err = s.find(ctx, *at.Last, within)
	}
	if r == nil && err == nil {
		r, err = s.Resume(ctx, at, within)
	}
	if r != nil {
		r.Close()
	}
	return err
}

// resumeAtLast reads a position's last transaction again. It returns nil if that leads elsewhere, or the log has lost it.
func (s Server) resumeAtLast(ctx context.Context, at source.BinlogPosition, within Horizon) (*Reader, error) {
	if at.Last == nil {
		return nil, nil
	}
	r, err := s.find(ctx, *at.Last, within)
	if r == nil {
		return nil, err
	}
	if err = r.Read(ctx, Visitor{}); err != nil || r.Position().GTIDs != at.GTIDs {
		r.Close()
		return nil, err
	}
	return r, nil
}

// find returns a Reader whose head is a marked transaction, or nil if the log no longer has that.
func (s Server) find(ctx context.Context, mark source.BinlogMark, within Horizon) (*Reader, error) {
	before, err := s.ParseSet(mark.Before)
	if err != nil {
		return nil, err
	}
	if mark.Offset.Before(within.End) {
		// On another server, anything may lie at the offset.
		if r, err := s.Open(ctx, mark.Offset, before); err == nil {
			if r.peek(ctx, within) == nil && r.head != nil && r.head.Offset == mark.Offset && r.head.mark().Is(mark) {
				return r, nil
			}
			r.Close()
		}
	}
	r, err := s.openAfter(ctx, mark.Before, within)
	switch {
	case errors.Is(err, ErrUnserved):
		return nil, nil
	case err != nil:
		return nil, err
	case r.head != nil && r.head.mark().Is(mark):
		return r, nil
	case r.head != nil && r.head.GTID == mark.GTID:
		err = ErrDiverged
	}
	r.Close()
	return nil, err
}

// openAfter waits until the server has shown that it serves the place.
func (s Server) openAfter(ctx context.Context, gtids string, within Horizon) (*Reader, error) {
	before, err := s.ParseSet(gtids)
	if err != nil {
		return nil, err
	}
	d, err := s.dumpAfter(ctx, before)
	if err != nil {
		return nil, err
	}
	r := s.newReader(d, before)
	if err := r.peek(ctx, within); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}
