package demo

import (
	"context"
	"database/sql"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// createCustomers takes any further columns.
const createCustomers = `CREATE TABLE dbo.Customer (
	Id           int          NOT NULL PRIMARY KEY,
	Name         nvarchar(60) NOT NULL,
	City         nvarchar(30) NULL,
	BirthDate    date         NOT NULL,
	YearlyIncome money        NOT NULL%s
)`

// rowsPerInsert is the most that a VALUES clause takes.
const rowsPerInsert = 1000

var (
	givenNames  = []string{"Ada", "Björn", "Chloé", "Dev", "Elif", "Femi", "Grace", "Hana", "Iñigo", "Jun", "Kofi", "Łucja"}
	familyNames = []string{"Abara", "Berg", "Costa", "Dvořák", "Ito", "Khan", "Müller", "Nguyễn", "O'Neill", "Silva", "Weiss"}
	cities      = []string{"N'Accra'", "N'Kraków'", "N'Lyon'", "N'Osaka'", "N'Perth'", "N'São Paulo'", "N'Tromsø'", "NULL"}
)

// insertCustomers returns the statements that add count customers, with ids from first on.
func insertCustomers(first, count int) []string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = customerValues(first + i)
	}
	var statements []string
	for batch := range slices.Chunk(rows, rowsPerInsert) {
		statements = append(statements, "INSERT dbo.Customer (Id, Name, City, BirthDate, YearlyIncome) VALUES "+strings.Join(batch, ", "))
	}
	return statements
}

// customerValues makes up a customer, the same one for the same id.
func customerValues(id int) string {
	random := rand.New(rand.NewPCG(uint64(id), 0))
	pick := func(words []string) string { return words[random.IntN(len(words))] }
	name := strings.ReplaceAll(pick(givenNames)+" "+pick(familyNames), "'", "''")
	born := time.Date(1950, time.January, 1+random.IntN(50*365), 0, 0, 0, 0, time.UTC)
	return fmt.Sprintf("(%d, N'%s', %s, '%s', %d)", id, name, pick(cities), born.Format(time.DateOnly), 500*(40+random.IntN(200)))
}

type customer struct {
	id     int64
	name   string
	city   sql.NullString
	born   date
	income string
}

// date scans SQL Server's date, and the text that SQLite holds for it.
type date string

func (d *date) Scan(value any) error {
	if moment, ok := value.(time.Time); ok {
		value = moment.Format(time.DateOnly)
	}
	*d = date(fmt.Sprint(value))
	return nil
}

// readCustomers goes straight to the driver, so that no fault in lsnflow's own reading can hide itself.
func readCustomers(ctx context.Context, db *sql.DB, table string) ([]customer, error) {
	rows, err := db.QueryContext(ctx, "SELECT Id, Name, City, BirthDate, YearlyIncome FROM "+table+" ORDER BY Id")
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", table, err)
	}
	defer rows.Close()
	var customers []customer
	for rows.Next() {
		var c customer
		if err := rows.Scan(&c.id, &c.name, &c.city, &c.born, &c.income); err != nil {
			return nil, fmt.Errorf("read %s: %w", table, err)
		}
		// SQLite holds money as a number, which has no trailing zeros.
		if amount, isNumber := new(big.Rat).SetString(c.income); isNumber {
			c.income = amount.RatString()
		}
		customers = append(customers, c)
	}
	return customers, rows.Err()
}

func (d *demo) compare(ctx context.Context) error {
	source, err := readCustomers(ctx, d.source, "dbo.Customer")
	if err != nil {
		return err
	}
	copied, err := readCustomers(ctx, d.destination, "dbo_Customer")
	if err != nil {
		return err
	}
	if err := difference(source, copied); err != nil {
		return err
	}
	d.say("comparison", "source %d rows, destination %d rows: identical", len(source), len(copied))
	return nil
}

// difference names the first row that differs between two lists in key order.
func difference(source, copied []customer) error {
	for i := range min(len(source), len(copied)) {
		if source[i] != copied[i] {
			return fmt.Errorf("the destination differs from the source at Id %d", min(source[i].id, copied[i].id))
		}
	}
	if len(source) != len(copied) {
		return fmt.Errorf("the source has %d rows, but the destination has %d", len(source), len(copied))
	}
	return nil
}
