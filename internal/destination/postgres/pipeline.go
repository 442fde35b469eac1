package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/schema"
)

// sendBytes is how much is gathered before it is sent, so the server works on the first rows while the rest are encoded.
const sendBytes = 64 << 10

func (d *dialect) Load(ctx context.Context, conn *sql.Conn, into string, columns []destination.Column, count int, row func(int) schema.Row) error {
	_, err := d.Pipeline(ctx, conn, []destination.Statement{{Load: &destination.Load{Into: into, Columns: columns, Count: count, Row: row}}})
	return err
}

// Pipeline writes the protocol's messages itself, because the driver's own pipelines cannot hold a COPY.
func (d *dialect) Pipeline(ctx context.Context, conn *sql.Conn, statements []destination.Statement) (counts []int64, err error) {
	err = conn.Raw(func(driverConn any) error {
		session := driverConn.(*stdlib.Conn).Conn().PgConn()
		var settings []destination.Statement
		if d.pooled && session.TxStatus() == 'I' {
			settings = []destination.Statement{{Text: d.localSettings}}
		}
		if err := d.write(ctx, session, append(settings, statements...)); err != nil {
			_ = session.Close(ctx) // the server may be in the middle of a COPY
			return err
		}
		// An empty batch is the Sync that ends the pipeline. It reads every answer.
		results, err := session.ExecBatch(ctx, &pgconn.Batch{}).ReadAll()
		endReads(ctx, session)
		for i, result := range results[min(len(settings), len(results)):] {
			if result.Err != nil {
				break
			}
			count := result.CommandTag.RowsAffected()
			if load := statements[i].Load; load != nil && count != int64(load.Count) {
				return fmt.Errorf("COPY stored %d of %d rows", count, load.Count)
			}
			counts = append(counts, count)
		}
		return err
	})
	return counts, err
}

// sender writes to a session. The driver's Pipeline watches the context, and reads while a write is blocked.
type sender struct {
	*pgconn.Pipeline
	frontend *pgproto3.Frontend
	unsent   int
}

// sent counts bytes that were given to the frontend, and sends them if they are enough.
func (s *sender) sent(bytes int) error {
	if s.unsent += bytes; s.unsent < sendBytes {
		return nil
	}
	s.unsent = 0
	return s.Flush()
}

func (d *dialect) write(ctx context.Context, session *pgconn.PgConn, statements []destination.Statement) error {
	s := &sender{Pipeline: session.StartPipeline(ctx), frontend: session.Frontend()}
	defer func() { _ = s.Close() }() // it has sent no request of its own, so only Flush can fail
	for _, statement := range statements {
		text := statement.Text
		if statement.Load != nil {
			text = "COPY " + statement.Load.Into + " FROM STDIN (FORMAT binary)"
		}
		parameters, err := asText(statement.Args)
		if err != nil {
			return err
		}
		s.frontend.SendParse(&pgproto3.Parse{Query: text})
		s.frontend.SendBind(&pgproto3.Bind{Parameters: parameters})
		s.frontend.SendDescribe(&pgproto3.Describe{ObjectType: 'P'})
		s.frontend.SendExecute(&pgproto3.Execute{})
		if err = s.sent(len(text)); err == nil && statement.Load != nil {
			err = d.writeRows(s, statement.Load)
		}
		if err != nil {
			return err
		}
	}
	if err := s.Flush(); err != nil {
		return err
	}
	return ctx.Err()
}

// writeRows writes COPY's binary format itself, which spares the driver's boxing of every value.
func (d *dialect) writeRows(s *sender, load *destination.Load) error {
	encoders := encodersFor(load.Columns)
	d.buffer = append(d.buffer[:0], copyHeader...)
	for i := range load.Count {
		d.buffer = appendRow(d.buffer, load.Row(i), encoders)
		if len(d.buffer) >= sendBytes {
			if err := d.writeBuffer(s); err != nil {
				return err
			}
		}
	}
	d.buffer = append(d.buffer, copyTrailer...)
	err := d.writeBuffer(s)
	s.frontend.Send(&pgproto3.CopyDone{})
	return err
}

// writeBuffer sends a large row in parts, so that the driver holds no second copy of it.
func (d *dialect) writeBuffer(s *sender) error {
	for part := range slices.Chunk(d.buffer, 2*sendBytes) {
		s.frontend.Send(&pgproto3.CopyData{Data: part})
		if err := s.sent(len(part)); err != nil {
			return err
		}
	}
	d.buffer = d.buffer[:0]
	return nil
}

// asText returns parameters in the text format, with nil for NULL. They are texts, numbers and flags.
func asText(args []any) ([][]byte, error) {
	texts := make([][]byte, len(args))
	for i, arg := range args {
		value, err := driver.DefaultParameterConverter.ConvertValue(arg)
		if err != nil {
			return nil, err
		}
		if value != nil {
			texts[i] = fmt.Append([]byte{}, value)
		}
	}
	return texts, nil
}
