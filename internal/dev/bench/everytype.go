package main

import (
	"fmt"
	"strings"
)

// typeCase is a MySQL type with its lowest and highest values, and an awkward one, as SQL.
type typeCase struct {
	name, declaration string
	values            [3]string
}

func typed(name, declaration, low, high, awkward string) typeCase {
	return typeCase{name, declaration, [3]string{low, high, awkward}}
}

func spatial(declaration, text string) typeCase {
	value := "ST_GeomFromText('" + text + "'"
	return typed("geo_"+declaration, declaration, value+")", value+", 4326)", value+", 3857)")
}

const awkwardText = `'a\0''"\\\n é€😀 '`

var typeCases = []typeCase{
	typed("tiny", "tinyint", "-128", "127", "0"),
	typed("tiny_unsigned", "tinyint unsigned", "0", "255", "128"),
	typed("flag", "bool", "0", "1", "5"),
	typed("small", "smallint", "-32768", "32767", "-1"),
	typed("small_unsigned", "smallint unsigned", "0", "65535", "32768"),
	typed("medium", "mediumint", "-8388608", "8388607", "-1"),
	typed("medium_unsigned", "mediumint unsigned", "0", "16777215", "8388608"),
	typed("whole", "int", "-2147483648", "2147483647", "-1"),
	typed("whole_unsigned", "int unsigned", "0", "4294967295", "2147483648"),
	typed("filled", "int(6) zerofill", "0", "4294967295", "42"),
	typed("big", "bigint", "-9223372036854775808", "9223372036854775807", "-1"),
	typed("big_unsigned", "bigint unsigned", "0", "9223372036854775807", "4294967296"),
	typed("money", "decimal(12,2)", "-9999999999.99", "9999999999.99", "1.28"),
	typed("counted", "decimal", "-9999999999", "9999999999", "0"),
	typed("widest", "decimal(65,30)", "-"+strings.Repeat("9", 35)+"."+strings.Repeat("9", 30), strings.Repeat("9", 35), "1e-30"),
	typed("single", "float", "-3.402823e38", "1.17549435e-38", "1.2345678"),
	typed("single_sized", "float(7,3)", "-9999.999", "9999.999", "0.1"),
	typed("twice", "double", "-1.7976931348623157e308", "5e-324", "0.1"),
	typed("one_bit", "bit(1)", "0", "1", "1"),
	typed("nine_bits", "bit(9)", "0", "511", "258"),
	typed("all_bits", "bit(64)", "0", "18446744073709551615", "258"),
	typed("day", "date", "'1000-01-01'", "'9999-12-31'", "'1969-12-31'"),
	typed("early_day", "date", "'0001-01-01'", "'0099-12-31'", "'1582-10-10'"),
	typed("zero_day", "date", "'0000-00-00'", "'2020-00-15'", "'0000-00-00'"),
	typed("moment", "datetime", "'1000-01-01 00:00:00'", "'9999-12-31 23:59:59'", "'1969-12-31 23:59:59'"),
	typed("moment3", "datetime(3)", "'1000-01-01 00:00:00.001'", "'9999-12-31 23:59:59.999'", "'1969-12-31 23:59:59.5'"),
	typed("moment6", "datetime(6)", "'1000-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'", "'1969-12-31 23:59:59.5'"),
	typed("stamp", "timestamp", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'", "'2024-02-29 12:00:00'"),
	typed("stamp3", "timestamp(3)", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999'", "'2024-02-29 12:00:00.12'"),
	typed("stamp6", "timestamp(6)", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999999'", "'2024-02-29 12:00:00.12'"),
	typed("span", "time", "'-838:59:59'", "'838:59:59'", "'00:00:00'"),
	typed("span6", "time(6)", "'-838:59:58.999999'", "'24:00:00.000001'", "'-00:00:00.5'"),
	typed("years", "year", "1901", "2155", "0"),
	typed("fixed", "char(20)", "''", "' x  '", awkwardText),
	typed("varied", "varchar(300)", "''", "REPEAT('😀', 300)", awkwardText),
	typed("latin", "varchar(20) CHARACTER SET latin1", "''", "'ÿ'", "'é€'"),
	typed("wide", "varchar(20) CHARACTER SET utf16", "''", "'😀'", "'é€'"),
	typed("japanese", "varchar(20) CHARACTER SET sjis", "''", "'日本語'", "'ｱ'"),
	typed("cased", "varchar(20) COLLATE utf8mb4_bin", "''", "'A'", awkwardText),
	typed("tiny_text", "tinytext", "''", "REPEAT('x', 255)", awkwardText),
	typed("plain_text", "text", "''", "REPEAT('x', 65535)", awkwardText),
	typed("medium_text", "mediumtext", "''", "REPEAT('x', 65536)", awkwardText),
	typed("long_text", "longtext", "''", "REPEAT('x', 65536)", awkwardText),
	typed("fixed_bytes", "binary(4)", "''", "x'FFFFFFFF'", "x'000100'"),
	typed("varied_bytes", "varbinary(300)", "''", "REPEAT(x'FF', 300)", "x'000100'"),
	typed("tiny_blob", "tinyblob", "''", "REPEAT(x'FF', 255)", "x'000100'"),
	typed("plain_blob", "blob", "''", "REPEAT(x'FF', 256)", "x'000100'"),
	typed("medium_blob", "mediumblob", "''", "REPEAT(x'FF', 256)", "x'000100'"),
	typed("long_blob", "longblob", "''", "REPEAT(x'FF', 65536)", "x'000100'"),
	typed("choice", "enum('a','é','z z')", "'a'", "'z z'", "'é'"),
	typed("odd_choice", "enum('a,b','it''s')", "'a,b'", "'it''s'", "'no member'"),
	typed("choices", "set('a','é','z z')", "''", "'a,é,z z'", "'z z,a'"),
	typed("document", "json", "'null'", `'{"b": [1, 1.0, 1e30, true], "aa": {"é": "\\n\\"😀"}}'`, "'18446744073709551615'"),
	spatial("geometry", "POINT(1 2)"),
	spatial("point", "POINT(1 2)"),
	spatial("linestring", "LINESTRING(0 0, 1 2)"),
	spatial("polygon", "POLYGON((0 0, 1 0, 1 1, 0 0))"),
	spatial("multipoint", "MULTIPOINT(0 0, 1 2)"),
	spatial("multilinestring", "MULTILINESTRING((0 0, 1 2))"),
	spatial("multipolygon", "MULTIPOLYGON(((0 0, 1 0, 1 1, 0 0)))"),
	spatial("geometrycollection", "GEOMETRYCOLLECTION(POINT(1 2))"),
	typed("hidden", "int INVISIBLE", "1", "2", "3"),
}

// edgeTable has rows before either producer starts, and changes after that.
type edgeTable struct{ name, definitions, rows, changes string }

// everyType has each type in a column that takes NULL, or in one that does not.
func everyType(name, nullability string) edgeTable {
	names, definitions := []string{"id"}, []string{"id int PRIMARY KEY"}
	var rows [3][]string
	var assignments []string
	for _, c := range typeCases {
		names, definitions = append(names, c.name), append(definitions, c.name+" "+c.declaration+" "+nullability)
		for i, value := range c.values {
			rows[i] = append(rows[i], value)
		}
		assignments = append(assignments, c.name+" = "+c.values[2])
	}
	insert := func(firstID int) (statements string) {
		for i, row := range rows {
			statements += fmt.Sprintf("INSERT %s (%s) VALUES (%d, %s);", name, strings.Join(names, ", "), firstID+i, strings.Join(row, ", "))
		}
		if nullability == "NULL" {
			statements += fmt.Sprintf("INSERT %s (id) VALUES (%d);", name, firstID+len(rows))
		}
		return statements
	}
	return edgeTable{name, strings.Join(definitions, ", "), insert(1), insert(11) + fmt.Sprintf(
		"UPDATE %s SET %s WHERE id < 10; UPDATE %[1]s SET id = id + 10 WHERE id > 10; DELETE FROM %[1]s", name, strings.Join(assignments, ", "))}
}

// lateTable is created while both producers run.
var lateTable = edgeTable{name: "late", definitions: "id serial PRIMARY KEY, late_flag bool, late_real real", changes: "INSERT late VALUES (1, 5, 0.1)"}

var edgeTables = []edgeTable{
	everyType("nullable", "NULL"),
	everyType("required", "NOT NULL"),
	{
		"defaults", `id int AUTO_INCREMENT PRIMARY KEY, whole int DEFAULT -7, small smallint NOT NULL DEFAULT 3, big_unsigned bigint unsigned DEFAULT 9,
		flag bool NOT NULL DEFAULT true, money decimal(12,2) DEFAULT 1.5, single float DEFAULT 0.5,
		single_sized float(7,3) DEFAULT 0.5, twice double DEFAULT 0.1,
		one_bit bit(1) DEFAULT 1, nine_bits bit(9) DEFAULT 258, day date DEFAULT '2024-02-29', moment datetime DEFAULT '2024-02-29 12:00:00',
		moment6 datetime(6) DEFAULT '2024-02-29 12:00:00.5', stamp3 timestamp(3) DEFAULT '2024-02-29 12:00:00.5',
		clock_moment datetime NOT NULL DEFAULT CURRENT_TIMESTAMP, clock_stamp timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
		span time DEFAULT '-01:02:03', years year DEFAULT 2024, varied varchar(20) DEFAULT 'é x', blank varchar(20) NOT NULL DEFAULT '',
		varied_bytes varbinary(4) DEFAULT 'ab', choice enum('a','b') DEFAULT 'b', choices set('a','b') DEFAULT 'a,b',
		expression int DEFAULT (1 + 2), generated_stored int AS (small + 1) STORED, generated_virtual int AS (small + 2) VIRTUAL`,
		"INSERT defaults () VALUES ()",
		"INSERT defaults () VALUES (), (); UPDATE defaults SET whole = NULL WHERE id = 2; DELETE FROM defaults",
	},
	{
		"wide_key", `varied varchar(20), big_unsigned bigint unsigned, day date, moment6 datetime(6), stamp3 timestamp(3), fixed_bytes binary(4),
		key_money decimal(12,2), key_choice enum('a','b'), key_default smallint DEFAULT 1, other int,
		PRIMARY KEY (day, varied, big_unsigned, moment6, stamp3, fixed_bytes, key_money, key_choice, key_default)`,
		"INSERT wide_key VALUES ('é', 1, '2024-02-29', '2024-02-29 12:00:00.5', '2024-02-29 12:00:00.501', x'0100', 1.5, 'b', 2, 0)",
		"UPDATE wide_key SET other = 1; UPDATE wide_key SET varied = 'É'; DELETE FROM wide_key",
	},
	{
		"stamp_key", "key_stamp timestamp(3) PRIMARY KEY, other int",
		"INSERT stamp_key VALUES ('2024-02-29 12:00:00.5', 0)",
		"DELETE FROM stamp_key",
	},
	{
		"unique_key", "code varchar(20) NOT NULL UNIQUE, other int",
		"INSERT unique_key VALUES ('a', 0)",
		"BEGIN; INSERT unique_key VALUES ('b', 0), ('c', 0); UPDATE unique_key SET other = 1; DELETE FROM unique_key; COMMIT",
	},
}
