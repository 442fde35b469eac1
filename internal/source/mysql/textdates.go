package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/schema"
)

// checkTextDates refuses a misspelt name, whose column would be published as a date until it met one that is none.
func (d *Database) checkTextDates(ctx context.Context) error {
	unmatched := slices.Clone(d.address.textDates)
	if len(unmatched) == 0 {
		return nil
	}
	const statement = "SELECT table_name, column_name FROM information_schema.columns" +
		" WHERE table_schema = DATABASE() AND data_type IN ('date', 'datetime', 'timestamp')"
	err := d.readCatalog(ctx, "list the date columns", statement, nil, func(rows *sql.Rows) error {
		table, column := schema.TableName{Schema: d.name}, ""
		err := rows.Scan(&table.Name, &column)
		unmatched = slices.DeleteFunc(unmatched, func(p match.Pattern) bool { return p.Column(table, column) })
		return err
	})
	if len(unmatched) == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	return fault.Settings("%s in %s matches no DATE, DATETIME or TIMESTAMP column that the user can see: %s",
		textDatesOption, setting, fault.Few(unmatched.Texts())).Fix("correct it, as TABLE.COLUMN, or take it out")
}

func textDatesRemedy(table schema.TableName, column string) string {
	return fmt.Sprintf("publish the column as text with %s=%s.%s in %s", textDatesOption, table, column, setting)
}
