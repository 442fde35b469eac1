package enable

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/cdc"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

const liftTextLimit = "have a sysadmin run EXEC sp_configure 'max text repl size', -1; RECONFIGURE"

// checkInstance refuses a capture instance that would stop the producer, which stops for all tables at once.
func (p *preparer) checkInstance(ctx context.Context, table *source.Origin, columns []string) (err error) {
	var preview *source.Origin
	if p.db != nil && table.ID != 0 {
		if preview, err = p.method.Preview(ctx, table, columns); err != nil && !p.Print {
			return err
		}
	}
	if preview == nil {
		p.unchecked = append(p.unchecked, table.Name.String())
		return nil
	}
	next := preview.Feed.Newest()
	p.large = append(p.large, cdc.LargeColumns(preview, next)...)
	if !p.Rules.Filter.Takes(table.Name) {
		return nil
	}
	chosen, err := source.NewSelection(p.Rules).Choose(p.database, preview, next, nil)
	if err == nil {
		err = sqlserver.CheckKeyTypes(chosen)
	}
	if err != nil || p.Rules.AcceptRowSecurity.Table(table.Name) {
		return err
	}
	return sqlserver.CheckPolicy(chosen)
}

// Reader is a pipeline, with the capture instances that it reads.
type Reader struct {
	Pipeline  string
	Instances []source.Pin
}

// checkLeft refuses to drop a table's old capture instance unless its successor is being read.
func (r *Reader) checkLeft(table schema.TableName, old, next *cdc.Instance) error {
	if slices.ContainsFunc(r.Instances, old.Pin().Is) {
		return fault.New(fault.Gap, "pipeline %s still reads capture instance %s of %s, and dropping it would cause a gap",
			r.Pipeline, old.Name, table).Fix("let the producer run until it has moved to %s", next.Name)
	}
	if slices.ContainsFunc(r.Instances, next.Pin().Is) {
		return nil
	}
	return fault.New(fault.Gap, "pipeline %s reads neither capture instance of %s, so it cannot tell that %s is unused",
		r.Pipeline, table, old.Name).Fix("check LSNFLOW_PIPELINE, or drop it with sys.sp_cdc_disable_table")
}

// noteRisks says what could not be checked, and which of the application's writes CDC makes fail.
func (p *preparer) noteRisks(ctx context.Context) {
	if len(p.unchecked) > 0 {
		p.note("the columns of %s could not be read; a table without a key stops the producer", strings.Join(p.unchecked, ", "))
		p.note("the application's own writes to a captured (max), xml, text, ntext or image column fail with error 7139 "+
			"above max text repl size; if there is such a column, %s", liftTextLimit)
	}
	if len(p.large) == 0 {
		return
	}
	large := strings.Join(p.large, ", ")
	switch size, known, _ := p.method.MaxTextReplSize(ctx); {
	case !known:
		p.note("cannot read max text repl size, above which the application's own writes to %s fail with error 7139; %s", large, liftTextLimit)
	case size >= 0 && size < math.MaxInt32:
		p.note("max text repl size is %d bytes, so with CDC the application's own writes of more to %s fail with error 7139; %s",
			size, large, liftTextLimit)
	}
}
