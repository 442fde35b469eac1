package main

import (
	"slices"
	"strings"
)

// columnSet is the columns of the workload's tables. All column sets have the same names, in the same order.
type columnSet []column

// column is one of the workload's twelve.
type column struct {
	name, declaration string
	// value makes the column from the row's id.
	value string
	// sourceTerm and destinationTerm give the same integer, which checks sum over the table.
	sourceTerm, destinationTerm string
}

var sqlServerColumns = columnSet{
	{"id", "bigint NOT NULL PRIMARY KEY", "$id", "id", "id"},
	{"customer_id", "int NOT NULL", "$id * 7919 % 1000003", "customer_id", "customer_id"},
	{"quantity", "smallint NOT NULL", "$id * 31 % 500", "quantity", "quantity"},
	{"amount", "decimal(12,2) NOT NULL", "$id * 104729 % 9999991 * 0.01", "amount * 100", "amount * 100"},
	{"weight", "float NOT NULL", "$id * 613 % 100003 * 0.25", "weight * 4", "weight * 4"},
	{"shipped", "bit NOT NULL", "$id % 2", "shipped", "shipped::int"},
	{"status", "varchar(16) NOT NULL", "CONCAT('status-', $id % 11)", "LEN(status)", "length(status)"},
	{"customer", "nvarchar(50) NOT NULL", "CONCAT(N'Customer ', $id * 7919 % 1000003)", "LEN(customer)", "length(customer)"},
	{"note", "nvarchar(200) NULL", "CASE WHEN $id % 4 > 0 THEN CONCAT(N'Leave parcel ', $id * 104729, N' at the side door, number ', $id % 977) END",
		"LEN(note)", "length(note)"},
	{"token", "uniqueidentifier NOT NULL", "NEWID()", "LEN(CAST(token AS char(36)))", "length(token::text)"},
	{"due", "date NOT NULL", "DATEADD(day, CAST($id % 900 AS int), CAST('2024-01-01' AS date))",
		"DATEDIFF(day, CAST('2024-01-01' AS date), due)", "due - DATE '2024-01-01'"},
	{"placed_at", "datetime2(6) NOT NULL", "DATEADD(second, CAST($id * 37 % 60000000 AS int), CAST('2024-01-01T00:00:00.123456' AS datetime2(6)))",
		"DATEDIFF(second, CAST('2024-01-01' AS datetime2(6)), placed_at)", "floor(extract(epoch FROM placed_at - TIMESTAMP '2024-01-01'))"},
}

var mysqlColumns = sqlServerColumns.with(
	column{"weight", "double NOT NULL", "$id * 613 % 100003 * 0.25", "weight * 4", "weight * 4"},
	column{"status", "varchar(16) NOT NULL", "CONCAT('status-', $id % 11)", "LENGTH(status)", "length(status)"},
	column{"customer", "varchar(50) NOT NULL", "CONCAT('Customer ', $id * 7919 % 1000003)", "LENGTH(customer)", "length(customer)"},
	column{"note", "varchar(200) NULL", "IF($id % 4 > 0, CONCAT('Leave parcel ', $id * 104729, ' at the side door, number ', $id % 977), NULL)",
		"LENGTH(note)", "length(note)"},
	column{"token", "char(36) NOT NULL", "UUID()", "LENGTH(token)", "length(token)"},
	column{"due", "date NOT NULL", "DATE '2024-01-01' + INTERVAL ($id % 900) DAY", "DATEDIFF(due, '2024-01-01')", "due - DATE '2024-01-01'"},
	column{"placed_at", "datetime(6) NOT NULL", "TIMESTAMP '2024-01-01 00:00:00.123456' + INTERVAL ($id * 37 % 60000000) SECOND",
		"TIMESTAMPDIFF(SECOND, '2024-01-01', placed_at)", "floor(extract(epoch FROM placed_at - TIMESTAMP '2024-01-01'))"},
)

// countedTimes stand in for the date and the time where Debezium's sink uses UNNEST, with which it cannot write them.
var countedTimes = []column{
	{"due", "int NOT NULL", "19723 + $id % 900", "due", "due"},
	{"placed_at", "bigint NOT NULL", "1704067200 + $id * 37 % 60000000", "placed_at", "placed_at"},
}

// The column sets on which the sink's UNNEST works.
var (
	sqlServerUnnestable = sqlServerColumns.with(countedTimes...).with(
		column{"token", "varchar(36) NOT NULL", "CAST(NEWID() AS char(36))", "LEN(token)", "length(token)"})
	mysqlUnnestable = mysqlColumns.with(countedTimes...)
)

// with replaces the columns of the same names.
func (s columnSet) with(replacements ...column) columnSet {
	s = slices.Clone(s)
	for _, replacement := range replacements {
		s[slices.IndexFunc(s, func(c column) bool { return c.name == replacement.name })] = replacement
	}
	return s
}

func (s columnSet) list(part func(column) string) string {
	parts := make([]string, len(s))
	for i, c := range s {
		parts[i] = part(c)
	}
	return strings.Join(parts, ", ")
}

func columnNames() string { return sqlServerColumns.list(func(c column) string { return c.name }) }

func (s columnSet) declarations() string {
	return s.list(func(c column) string { return c.name + " " + c.declaration })
}
