package mysql

import (
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

const (
	// longestText and longestBinary are the largest lengths that a published type has, short of none.
	longestText   = 4000
	longestBinary = 8000
	// collationPrefix keeps a destination from taking a collation for one of its own.
	collationPrefix = "mysql:"
)

// declaration is a column as information_schema has it.
type declaration struct {
	name, dataType, columnType string
	nullable                   bool
	// length counts characters or bytes, precision digits or bits, and scale the digits after the point.
	length             int64
	precision, scale   int
	charset, collation string
	byDefault          sql.NullString
	extra              string
	// asText is set for a date that is published as the server prints it.
	asText bool
}

func (c declaration) is(dataTypes ...string) bool { return slices.Contains(dataTypes, c.dataType) }

func (c declaration) isGenerated() bool {
	return strings.Contains(c.extra, "VIRTUAL GENERATED") || strings.Contains(c.extra, "STORED GENERATED")
}

func (c declaration) hasDate() bool { return c.is("date", "datetime", "timestamp") }

func (c declaration) hasMembers() bool { return c.is("enum", "set") }

func (c declaration) isText() bool {
	return c.hasMembers() || c.is("char", "varchar", "tinytext", "text", "mediumtext", "longtext")
}

func (c declaration) isSpatial() bool {
	return c.is("geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geometrycollection", "geomcollection")
}

// keepsValuesOf reports whether a column that is modified from another declaration to this one surely has the same values.
func (c declaration) keepsValuesOf(was declaration) bool {
	integers := []string{"tinyint", "smallint", "mediumint", "int", "bigint"}
	texts := []string{"varchar", "tinytext", "text", "mediumtext", "longtext"}
	binaries := []string{"varbinary", "tinyblob", "blob", "mediumblob", "longblob"}
	has := func(d declaration, word string) bool { return strings.Contains(d.columnType+" "+d.extra, word) }
	switch {
	case was.nullable && !c.nullable, has(c, "auto_increment") && !has(was, "auto_increment"), c.isGenerated() != was.isGenerated():
		return false
	case c.charset != was.charset && (c.charset != "utf8mb4" || was.charset == "" || c.length < was.length):
		return false
	case c.is(integers...) && was.is(integers...):
		wider := slices.Index(integers, c.dataType) - slices.Index(integers, was.dataType)
		return wider >= 0 && has(c, "unsigned") == has(was, "unsigned") || wider > 0 && !has(c, "unsigned")
	case c.is(texts...) && was.is(texts...), c.is(binaries...) && was.is(binaries...):
		return c.length >= was.length
	case c.is("decimal") && was.is("decimal"):
		return c.scale == was.scale && c.precision >= was.precision && has(c, "unsigned") == has(was, "unsigned")
	case c.hasMembers():
		return c.columnType == was.columnType || strings.HasPrefix(c.columnType, strings.TrimSuffix(was.columnType, ")")+",")
	}
	return c.columnType == was.columnType
}

// published returns the column with a type that holds each of its values.
func (c declaration) published(mariaDB bool) schema.Column {
	column := schema.Column{Name: c.name, Nullable: c.nullable, Default: c.literalDefault(mariaDB)}
	column.Type, column.SourceType = c.types()
	if c.isText() {
		column.Collation = collationPrefix + c.collation
	}
	return column
}

func (c declaration) types() (published schema.Type, sourceType string) {
	plain := func(name string) schema.Type { return schema.NewType(name, 0, c.precision, c.scale) }
	unsigned := strings.Contains(c.columnType, " unsigned")
	switch {
	case c.is("tinyint") && unsigned:
		return plain("tinyint"), ""
	case c.is("tinyint"), c.is("smallint") && !unsigned:
		return plain("smallint"), ""
	case c.is("smallint", "mediumint"), c.is("int") && !unsigned:
		return plain("int"), ""
	case c.is("int"), c.is("bigint") && !unsigned:
		return plain("bigint"), ""
	case c.is("bigint"):
		return schema.NewType("decimal", 0, 20, 0), schema.MySQLUnsignedBigint
	case c.is("decimal"):
		return plain("decimal"), ""
	case c.is("float") && strings.Contains(c.columnType, ","):
		return plain("real"), fmt.Sprintf("float(%d,%d)", c.precision, c.scale)
	case c.is("float"):
		return plain("real"), ""
	case c.is("double"):
		return plain("float"), ""
	case c.is("bit") && c.precision == 1:
		return plain("bit"), ""
	case c.is("bit"):
		return schema.NewType("binary", (c.precision+7)/8, 0, 0), fmt.Sprintf("bit(%d)", c.precision)
	case c.is("year") && c.columnType != "year(2)":
		return plain("smallint"), schema.MySQLYear
	case c.is("time"):
		return sized("nvarchar", int64(len("-838:59:59.000000"))), fmt.Sprintf("time(%d)", c.scale)
	case c.is("date") && c.asText:
		return sized("nvarchar", int64(len(zeroDate))), c.dataType
	case c.asText:
		return sized("nvarchar", int64(len(zeroDate+" 00:00:00.000000"))), fmt.Sprintf("%s(%d)", c.dataType, c.scale)
	case c.is("date"):
		return plain("date"), ""
	case c.is("datetime"):
		return plain("datetime2"), ""
	case c.is("timestamp"):
		return plain("datetimeoffset"), ""
	case c.hasMembers():
		return sized("nvarchar", c.units()), c.columnType
	case c.is("char", "varchar"):
		// The server strips a CHAR's padding.
		return sized("nvarchar", c.units()), ""
	case c.isText():
		return sized("nvarchar", schema.Unbounded), ""
	case c.is("json"):
		return sized("nvarchar", schema.Unbounded), schema.MySQLJSON
	case c.is("binary") && c.length > 0:
		return sized("binary", c.length), ""
	case c.is("binary", "varbinary"):
		return sized("varbinary", c.length), ""
	case c.is("tinyblob", "blob", "mediumblob", "longblob"):
		return sized("varbinary", schema.Unbounded), ""
	case c.isSpatial():
		return sized("varbinary", schema.Unbounded), "geometry"
	case c.is("uuid"):
		return plain("uniqueidentifier"), ""
	case c.is("inet4", "inet6"):
		return sized("nvarchar", int64(len("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255"))), c.dataType
	}
	return schema.Type{Name: c.columnType}, ""
}

func sized(name string, length int64) schema.Type {
	if length == schema.Unbounded || length > longestBinary || name == "nvarchar" && length > longestText {
		return schema.NewType(name, schema.Unbounded, 0, 0)
	}
	return schema.NewType(name, max(int(length), 1), 0, 0)
}

// units returns the most UTF-16 units that a text takes.
func (c declaration) units() int64 {
	if slices.Contains([]string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030"}, c.charset) {
		return 2 * c.length
	}
	return c.length
}

// literalDefault returns the default as SQL, if it is a literal that information_schema is sure to show exactly. MySQL
// gives a literal bare and marks an expression, and MariaDB gives both as SQL.
func (c declaration) literalDefault(mariaDB bool) string {
	text := c.byDefault.String
	number := c.is("tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "float", "double", "year")
	switch {
	case !c.byDefault.Valid, strings.ContainsAny(text, `?\`), strings.Contains(c.extra, "DEFAULT_GENERATED"):
		return ""
	case c.is("bit"):
		return bitsLiteral(text, c.precision)
	case !number && !c.isText() && !c.hasDate() && !c.is("time"):
		return ""
	case !mariaDB, number && strings.Trim(text, "0123456789.e+-") == "":
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	case strings.HasPrefix(text, "'"):
		return text
	}
	return ""
}

// bitsLiteral turns a default such as b'101' into a literal of the published type.
func bitsLiteral(text string, width int) string {
	digits, isLiteral := strings.CutPrefix(text, "b'")
	bits, err := strconv.ParseUint(strings.TrimSuffix(digits, "'"), 2, 64)
	switch {
	case !isLiteral || err != nil:
		return ""
	case width == 1:
		return fmt.Sprint(bits)
	}
	return fmt.Sprintf("0x%0*X", (width+7)/8*2, bits)
}
