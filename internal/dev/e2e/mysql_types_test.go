package e2e

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

// mysqlType draws values of a type, each as a literal and as the canonical text that a destination must hold. The first
// two draws of a number or a time are its ends.
type mysqlType struct {
	declared string
	draw     func(r *rand.Rand, n int) (literal, want string)
}

func plainly(text string) (literal, want string) { return "'" + text + "'", text }

func integers(declared string, bits uint, signed bool) mysqlType {
	return mysqlType{declared, func(r *rand.Rand, n int) (string, string) {
		number := new(big.Int).SetUint64(pick(n, 0, math.MaxUint64, r.Uint64()) >> (64 - bits))
		if signed {
			number.Sub(number, new(big.Int).Lsh(big.NewInt(1), bits-1))
		}
		return number.String(), number.String()
	}}
}

func pick[T any](n int, first, second, other T) T { return []T{first, second, other}[min(n, 2)] }

func decimals(precision, scale int, attributes string) mysqlType {
	return mysqlType{fmt.Sprintf("decimal(%d,%d) %s", precision, scale, attributes), func(r *rand.Rand, n int) (string, string) {
		digits := []byte(strings.Repeat("9", precision))
		for i, zeros := 0, r.IntN(precision); n > 1 && i < precision; i++ {
			if digits[i] = '1' + byte(r.IntN(9)); i < zeros {
				digits[i] = '0'
			}
		}
		text := strings.TrimLeft(string(digits[:precision-scale]), "0")
		if text == "" {
			text = "0"
		}
		text = strings.TrimSuffix(text+"."+string(digits[precision-scale:]), ".")
		if n%2 == 0 && attributes == "" {
			text = "-" + text
		}
		return text, text
	}}
}

func moments(name string, scale int, first, last, suffix string) mysqlType {
	return mysqlType{fmt.Sprintf("%s(%d)", name, scale), func(r *rand.Rand, n int) (string, string) {
		low, _ := time.Parse(time.DateTime, first)
		high, _ := time.Parse(time.DateTime, last)
		between := time.UnixMicro(low.UnixMicro() + r.Int64N(high.UnixMicro()-low.UnixMicro())).UTC()
		moment := pick(n, low, high, between).Truncate(time.Second / time.Duration(math.Pow10(scale)))
		return moment.Format("'2006-01-02 15:04:05.999999'"), moment.Format("2006-01-02T15:04:05.999999") + suffix
	}}
}

func texts(declared, alphabet string) mysqlType {
	return mysqlType{declared, func(r *rand.Rand, _ int) (string, string) {
		letters, text := []rune(alphabet), ""
		for range r.IntN(7) {
			text += string(letters[r.IntN(len(letters))])
		}
		if strings.HasPrefix(declared, "char") {
			return fmt.Sprintf("_utf8mb4 X'%X'", text), strings.TrimRight(text, " ")
		}
		return fmt.Sprintf("_utf8mb4 X'%X'", text), text
	}}
}

func binaries(declared string, padTo int) mysqlType {
	return mysqlType{declared, func(r *rand.Rand, _ int) (string, string) {
		raw := make([]byte, r.IntN(5))
		for i := range raw {
			raw[i] = []byte{0, ' ', 0xFF, 0x80, '\''}[r.IntN(5)]
		}
		return fmt.Sprintf("X'%X'", raw), fmt.Sprintf("0x%X", append(raw, make([]byte, max(padTo-len(raw), 0))...))
	}}
}

func oneOf(declared string, literalsAndWants ...string) mysqlType {
	return mysqlType{declared, func(_ *rand.Rand, n int) (string, string) {
		at := 2 * n % len(literalsAndWants)
		return literalsAndWants[at], literalsAndWants[at+1]
	}}
}

func mysqlTypes(mariaDB bool) []mysqlType {
	types := []mysqlType{
		integers("tinyint", 8, true), integers("tinyint unsigned", 8, false), integers("bool", 8, true),
		integers("smallint", 16, true), integers("smallint unsigned", 16, false),
		integers("mediumint", 24, true), integers("mediumint unsigned", 24, false),
		integers("int", 32, true), integers("int(12) zerofill", 32, false),
		integers("bigint", 64, true), integers("bigint unsigned", 64, false), integers("bit(1)", 1, false),
		decimals(65, 0, ""), decimals(65, 30, ""), decimals(39, 2, ""), decimals(38, 30, ""), decimals(4, 4, ""), decimals(9, 2, "zerofill"),
		{"float", func(r *rand.Rand, n int) (string, string) {
			number := float64(pick(n, -math.MaxFloat32, 0x1p-126, float32(r.NormFloat64())))
			return strconv.FormatFloat(number, 'e', -1, 64), strconv.FormatFloat(number, 'g', -1, 64)
		}},
		{"double", func(r *rand.Rand, n int) (string, string) {
			number := pick(n, -math.MaxFloat64, 0x1p-1022, r.NormFloat64())
			return strconv.FormatFloat(number, 'e', -1, 64), strconv.FormatFloat(number, 'g', -1, 64)
		}},
		{"bit(64)", func(r *rand.Rand, n int) (string, string) {
			number := pick(n, 0, math.MaxUint64, r.Uint64())
			return fmt.Sprint(number), fmt.Sprintf("0x%016X", number)
		}},
		oneOf("bit(9)", "256", "0x0100", "1", "0x0001", "511", "0x01FF"),
		oneOf("year", "0", "0", "1901", "1901", "2155", "2155"),
		oneOf("date", "'0001-01-01'", "0001-01-01", "'9999-12-31'", "9999-12-31", "'1582-10-10'", "1582-10-10"),
		oneOf("time", "'-838:59:59'", "-838:59:59", "'838:59:59'", "838:59:59", "0", "00:00:00", "'24:00:00'", "24:00:00"),
		{"time(6)", func(r *rand.Rand, n int) (string, string) {
			return plainly(pick(n, "-00:00:00.000001", "838:59:58.999999", fmt.Sprintf("-%02d:07:00.%06d", r.IntN(838), r.IntN(1e6))))
		}},
		oneOf("time(2)", "'-1:2:3.4'", "-01:02:03.40", "'100:00:00'", "100:00:00.00"),
		moments("datetime", 0, "0001-01-01 00:00:00", "9999-12-31 23:59:59", ""),
		moments("datetime", 3, "1000-01-01 00:00:00", "9999-12-31 23:59:59.999", ""),
		moments("datetime", 6, "1000-01-01 00:00:00", "9999-12-31 23:59:59.999999", ""),
		moments("timestamp", 0, "1970-01-01 00:00:01", "2038-01-19 03:14:07", "+00:00"),
		moments("timestamp", 6, "1970-01-01 00:00:01", "2038-01-19 03:14:07.999999", "+00:00"),
		oneOf(`enum('z','it''s','a,b','c\\d','😀')`, "1", "z", "2", "it's", "3", "a,b", "4", `c\d`, "5", "😀", "'no member'", ""),
		oneOf("enum('a','€') CHARSET latin1", "2", "€"), texts("char(6) CHARSET utf16", "a 😀"), texts("char(255)", "a "),
		oneOf("set('y','x','é')", "0", "", "'x,y'", "y,x", "7", "y,x,é"),
		texts("char(6)", "a 😀"), texts("varchar(6)", "😀"), texts("text", "a'\\\n ?宽😀\uFFFD"), texts("longtext", "ab "),
		texts("varchar(6) CHARSET gb2312", "宽?"), texts("tinytext CHARSET utf8mb3", "宽é"),
		binaries("binary(4)", 4), binaries("varbinary(4)", 0), binaries("blob", 0),
		oneOf("json", `'{"a": [1.0, null, "é"], "bb": 18446744073709551615}'`, `{"a": [1.0, null, "é"], "bb": 18446744073709551615}`, "'null'", "null",
			`'["<a&b>, \\\\u0041: \\"", "\\n\\u0001", 1e100, {}]'`, `["<a&b>, \\u0041: \"", "\n\u0001", 1e100, {}]`),
		oneOf("point", "ST_GeomFromText('POINT(1 2)', 3857)", "0x110F00000101000000000000000000F03F0000000000000040"),
	}
	for charset, alphabet := range mysqlAlphabets(mariaDB) {
		types = append(types, texts("text CHARSET "+charset, "a?"+alphabet))
	}
	if mariaDB {
		types = append(types, oneOf("inet6", "'::ffff:1.2.3.4'", "::ffff:1.2.3.4", "'2001:DB8:0::1'", "2001:db8::1", "'::'", "::", "'::1'", "::1",
			"'::1.2.0.0'", "::1.2.0.0", "'1:0:2:3:4:5:0:6'", "1::2:3:4:5:0:6", "'1:2:3:4:5:6:7:8'", "1:2:3:4:5:6:7:8", "'1::'", "1::"),
			oneOf("inet4", "'10.0.0.0'", "10.0.0.0"),
			oneOf("uuid", "'123e4567-e89b-12d3-a456-426655440000'", "123E4567-E89B-12D3-A456-426655440000",
				"'123e4567-e89b-72d3-a456-426655440001'", "123E4567-E89B-72D3-A456-426655440001"))
	}
	return types
}

// mysqlAlphabets gives some letters of each character set, in the order of the names.
func mysqlAlphabets(mariaDB bool) func(func(charset, alphabet string) bool) {
	list := `armscii8:Ա ascii:~ big5:寬 cp1250:ř cp1251:Ж cp1256:ع cp1257:ų cp850:ñ cp852:ř cp866:Ж cp932:髙ｱ dec8:Œ eucjpms:髙 euckr:한 gbk:宽
		geostd8:ა greek:Ω hebrew:א hp8:é keybcs2:ř koi8r:Ж koi8u:Ї latin1:€ñ latin2:ř latin5:ğ latin7:ų macce:ř macroman:ƒ sjis:表ｱ swe7:å
		tis620:ก ucs2:宽 ujis:表 utf16:😀 utf16le:😀 utf32:😀`
	if !mariaDB {
		list += " gb18030:😀"
	}
	return func(yield func(string, string) bool) {
		for entry := range strings.FieldsSeq(list) {
			if charset, alphabet, _ := strings.Cut(entry, ":"); !yield(charset, alphabet) {
				return
			}
		}
	}
}

// drawRows returns a statement that writes rows with ids from 1, of which the last is all NULL, and what they must arrive as.
func drawRows(r *rand.Rand, types []mysqlType, count int) (replace string, want []string) {
	var rows []string
	for n := range count {
		literals, cells := []string{fmt.Sprint(n + 1), "NOW(6)"}, []string{fmt.Sprint(n + 1)}
		for _, each := range types {
			literal, cell := each.draw(r, n)
			if n == count-1 {
				literal, cell = "NULL", "NULL"
			}
			literals, cells = append(literals, literal), append(cells, canonical(cell, ""))
		}
		rows, want = append(rows, strings.Join(literals, ", ")), append(want, strings.Join(cells, "|"))
	}
	return "REPLACE T VALUES (" + strings.Join(rows, "), (") + ")", want
}

func TestEveryMySQLTypeArrivesExactlyByLoadAndByStream(t *testing.T) {
	fromEachMySQLToEachDestination(t, func(t *testing.T, p mysqlPipeline) {
		types, columns := mysqlTypes(p.MariaDB), "id int PRIMARY KEY, at datetime(6)"
		for i, each := range types {
			columns += fmt.Sprintf(", c%d %s NULL", i, each.declared)
		}
		p.exec("CREATE TABLE T (" + columns + ")")
		p.capture("{match: DB.T, redact: {at: drop}}")
		r := rand.New(rand.NewPCG(14, 1))
		for _, sync := range []func(){func() { p.sync() }, p.syncWithoutReads} {
			replace, want := drawRows(r, types, 40)
			p.exec(replace)
			sync()
			p.expectCells(types, want)
			p.run(0, "verify")
		}
	})
}

// expectCells is expect for wide rows. It names the type of each value that differs.
func (p mysqlPipeline) expectCells(types []mysqlType, want []string) {
	p.t.Helper()
	got, err := p.query("T", "SELECT * FROM {table} ORDER BY id")
	if err != nil || len(got) != len(want) {
		p.t.Fatalf("got %d rows and %v, want %d", len(got), err, len(want))
	}
	for n := range want {
		cells := strings.Split(got[n], "|")[1:]
		for i, cell := range strings.Split(want[n], "|")[1:] {
			if cells[i] != cell {
				p.t.Fatalf("row %d, %s: got %q, want %q", n+1, types[i].declared, cells[i], cell)
			}
		}
	}
}

func TestDebeziumsModeCarriesEveryMySQLTypeButTheUpperHalfOfBigint(t *testing.T) {
	fromEachMySQL(t, func(t *testing.T, p mysqlPipeline) {
		types, columns := mysqlTypes(p.MariaDB), "id int PRIMARY KEY, at datetime(6)"
		var unsigned string
		for i, each := range types {
			columns += fmt.Sprintf(", c%d %s NULL", i, each.declared)
			if each.declared == "bigint unsigned" {
				types[i], unsigned = integers(each.declared, 63, false), fmt.Sprint("c", i)
			}
		}
		replace, want := drawRows(rand.New(rand.NewPCG(14, 2)), types, 20)
		p.exec("CREATE TABLE T (" + columns + ")")
		p.set("SCHEMA_MODE=debezium")
		p.capture("{match: DB.T, redact: {at: drop}}")
		p.sync()
		p.exec(replace, "DELETE FROM T WHERE id = 20")
		p.syncWithoutReads()
		p.expectCells(types, want[:19])

		p.exec("UPDATE T SET " + unsigned + " = 9223372036854775808 WHERE id = 1")
		p.run(3, "produce", "--once").expectMessage(unsigned, "LSNFLOW_SCHEMA_MODE=lossless")
		p.exec("DELETE FROM T WHERE id = 1")
		p.run(0, "resync", p.Name+".T")
		p.sync()
		p.run(0, "verify")
	})
}
