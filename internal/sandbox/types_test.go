package sandbox_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
)

func TestEveryTypeIsStoredAndCaptured(t *testing.T) {
	nines, long := strings.Repeat("9", 38), strings.Repeat("宽😀", 3000)
	c := start(t, "EXEC sys.sp_cdc_enable_db")
	for i, test := range []struct{ typ, literal, want, catalog string }{
		{"bit", "2", "true", "1 1 0"},
		{"tinyint", "255", "255", "1 3 0"},
		{"smallint", "-32768", "-32768", "2 5 0"},
		{"bigint", "-9223372036854775808", "-9223372036854775808", "8 19 0"},
		{"real", "0.1", "0.10000000149011612", "4 24 0"},
		{"float", "-1.7976931348623157e+308", "-1.7976931348623157e+308", "8 53 0"},
		{"decimal(38,0)", "N'-" + nines + "'", "-" + nines, "17 38 0"},
		{"numeric(9,2)", "-0.055", "-0.06", "5 9 2"},
		{"decimal(28,4)", "0", "0.0000", "13 28 4"},
		{"money", "'-922337203685477.5808'", "-922337203685477.5808", "8 19 4"},
		{"smallmoney", "-214748.3648", "-214748.3648", "4 10 4"},
		{"date", "'0001-01-01'", "0001-01-01T00:00:00Z", "3 10 0"},
		{"time(3)", "'12:00:00.0005'", "0001-01-01T12:00:00.001Z", "4 12 3"},
		{"smalldatetime", "'2079-06-06 23:58:30'", "2079-06-06T23:59:00Z", "4 16 0"},
		{"datetime", "'1753-01-01T00:00:00.005'", "1753-01-01T00:00:00.007Z", "8 23 3"},
		{"datetime", "'20240228 23:59:59.999'", "2024-02-29T00:00:00Z", "8 23 3"},
		{"datetime2", "'9999-12-31 23:59:59.9999999'", "9999-12-31T23:59:59.9999999Z", "8 27 7"},
		{"datetimeoffset(0)", "'1969-12-31 23:59:59 -08:00'", "1969-12-31T23:59:59-08:00", "8 26 0"},
		{"uniqueidentifier", "'00112233-4455-6677-8899-AABBCCDDEEFF'", "0x33221100554477668899aabbccddeeff", "16 0 0"},
		{"char(4)", "N'ñ宽'", "ñ?  ", "4 0 0"},
		{"varchar(4) COLLATE Chinese_PRC_CI_AS", "N'北京'", "北京", "4 0 0"},
		{"nchar(3)", "N'😀'", "😀 ", "6 0 0"},
		{"nvarchar(max)", "N'" + long + "'", long, "-1 0 0"},
		{"varchar(max)", "''", "", "-1 0 0"},
		{"binary(3)", "0x01", "0x010000", "3 0 0"},
		{"varbinary(max)", "0x", "0x", "-1 0 0"},
		{"text", "'año'", "año", "16 0 0"},
		{"ntext", "N'宽'", "宽", "16 0 0"},
		{"image", "0x00ff", "0x00ff", "16 0 0"},
		{"xml", "N'<a>宽</a>'", "<a>宽</a>", "-1 0 0"},
		{"hierarchyid", "0x58", "0x58", "892 0 0"},
		{"geography", "0xe610", "0xe610", "-1 0 0"},
		{"sql_variant", "-7", "-7", "8016 0 0"},
		{"sql_variant", "N'宽 '", "宽 ", "8016 0 0"},
		{"sql_variant", "CAST('2024-02-29 12:00:00.25' AS datetime2(2))", "2024-02-29T12:00:00.25Z", "8016 0 0"},
		{"vector(3)", "'[0.1, 2, 30]'", "[1.0000000e-001,2.0000000e+000,3.0000000e+001]", "20 0 0"},
	} {
		table := fmt.Sprint("T", i)
		c.exec(fmt.Sprintf(`CREATE TABLE %[1]s (v %s); EXEC sys.sp_cdc_enable_table 'dbo', '%[1]s', @role_name = NULL;
			INSERT %[1]s VALUES (%[3]s), (NULL); EXEC sys.sp_cdc_scan`, table, test.typ, test.literal))
		c.expect("SELECT v FROM "+table, test.want+"; NULL")
		captured := test.want
		if strings.Contains(test.typ, "Chinese") {
			captured = "??" // capture passes it through the database's code page
		}
		c.expect("SELECT v FROM cdc.dbo_"+table+"_CT", captured+"; NULL")
		c.expect("SELECT max_length, precision, scale FROM sys.columns WHERE object_id = OBJECT_ID(@p1)", test.catalog, table)
	}
}

func TestVariantsAndVectorsConvertOnlyAsDocumented(t *testing.T) {
	c := start(t, "CREATE TABLE T (v sql_variant, e vector(2))", "INSERT T VALUES (CAST(1.23456789 AS float), '[1, 2]')")
	c.expect("SELECT CAST(v AS nvarchar(max)), SQL_VARIANT_PROPERTY(v, 'BaseType') FROM T", "1.23457 float")
	c.refuses(206, "INSERT T (v) VALUES (CAST('a' AS varchar(max)))")
	c.refuses(257, "SELECT LEN(v) FROM T")
	c.refuses(42204, "INSERT T (e) VALUES ('[1]')")
	c.refuses(529, "SELECT CAST(e AS varbinary(max)) FROM T")
}

func TestParametersKeepTheirValues(t *testing.T) {
	c := start(t)
	moment := time.Date(2024, 2, 29, 12, 0, 0, 3_333_300, time.FixedZone("", 5*3600+45*60))
	long := strings.Repeat("宽", 9000)
	for _, test := range []struct {
		arg  any
		want string
	}{
		{nil, "NULL"}, {sql.NullInt64{}, "NULL"}, {[]byte(nil), "NULL"}, {sql.NullTime{}, "NULL"},
		{true, "true"}, {byte(200), "200"}, {int16(-2), "-2"}, {int32(-3), "-3"}, {int64(-1 << 63), "-9223372036854775808"},
		{float32(0.5), "0.5"}, {1e-300, "1e-300"},
		{"", ""}, {"😀'", "😀'"}, {long, long}, {mssql.VarChar("a"), "a"}, {mssql.VarCharMax("b"), "b"}, {mssql.NChar("c"), "c"},
		{[]byte{}, "0x"}, {[]byte{0, 1}, "0x0001"}, {make([]byte, 9000), "0x" + strings.Repeat("00", 9000)},
		{mssql.UniqueIdentifier{0: 1}, "0x00000001000000000000000000000000"},
		{moment, "2024-02-29T12:00:00.0033333+05:45"}, {mssql.DateTime1(moment), "2024-02-29T12:00:00.003Z"},
	} {
		c.expect("SELECT @p1", test.want, test.arg)
	}
}

func TestKeysSortAsOnSQLServer(t *testing.T) {
	c := start(t)
	for typ, ordered := range map[string][]string{
		"varchar(5)":  {"''", "'-z'", "'_'", "'9'", "'a'", "'á'", "'a b'", "'B'"},
		"nvarchar(5)": {"'a'", "'ab'", "'a-b'", "'B'", "'-z'"},
		"nvarchar(5) COLLATE Latin1_General_CS_AS": {"'a'", "'A'", "'b'"},
		"nvarchar(5) COLLATE Latin1_General_BIN2":  {"'B'", "'a'", "N'😀'", "N'ａ'"},
		"varchar(4) COLLATE Chinese_PRC_CI_AS":     {"N'北京'", "N'上海'", "N'中'"},
		"decimal(20,2)":                            {"-700", "-2.56", "-0.01", "0", "0.01", "2.55", "2.56"},
		"float":                                    {"-1e9", "-1", "0", "1e-9"},
		"varbinary(3)":                             {"0x", "0x0001", "0x01", "0x010001", "0xff"},
		"datetimeoffset":                           {"'2024-01-01 12:00 +09:00'", "'2024-01-01 04:00Z'"},
		"uniqueidentifier": {
			"'01000000-0000-0000-0000-000000000000'", "'00000001-0000-0000-0000-000000000000'",
			"'00000000-0000-0000-0100-000000000000'", "'00000000-0000-0000-0000-000000000001'",
		},
	} {
		c.exec("DROP TABLE IF EXISTS T; CREATE TABLE T (k " + typ + " PRIMARY KEY, n int)")
		var ranks []string
		for n, key := range ordered {
			c.exec(fmt.Sprintf("INSERT T VALUES (%s, %d)", key, n))
			ranks = append(ranks, fmt.Sprint(n))
		}
		c.expect("SELECT n FROM T ORDER BY k -- "+typ, strings.Join(ranks, "; "))
		c.expect("SELECT n FROM T WHERE k > "+ordered[0]+" ORDER BY k", strings.Join(ranks[1:], "; "))
	}
}

func TestStringsCompareByCollation(t *testing.T) {
	c := start(t, "CREATE TABLE T (k varchar(5) PRIMARY KEY, exact varchar(5) COLLATE Latin1_General_BIN2)", "INSERT T VALUES ('a', 'a')")
	c.refuses(2627, "INSERT T (k) VALUES ('A ')")
	c.expect("SELECT k FROM T WHERE exact = 'a  ' AND exact <> 'A' AND k = N'A'", "a")
	c.refuses(468, "SELECT k FROM T WHERE k = exact")
	c.expect("SELECT CAST(CAST(@p1 COLLATE Chinese_PRC_CI_AS AS varchar(2)) AS varbinary(9)), CAST(@p1 AS varchar(2))", "0xb1b1 ?", "北")
	c.expect("SELECT CAST(CAST(0x00d84100 AS nvarchar(2)) AS varbinary(4)), CAST(CAST(0x81 AS varchar(1)) AS varbinary(1))", "0x00d84100 0x81")
}

func TestDatetimeTicksAreNotMilliseconds(t *testing.T) {
	c := start(t, "CREATE TABLE T (at datetime PRIMARY KEY)", "INSERT T VALUES ('2024-02-29 12:00:00.007')")
	c.expect("SELECT COUNT(*) FROM T WHERE at = @p1", "0", time.Date(2024, 2, 29, 12, 0, 0, 7e6, time.UTC))
	c.expect("SELECT CAST(at AS datetime2) FROM T WHERE at = CAST(@p1 AS datetime)", "2024-02-29T12:00:00.0066667Z", "2024-02-29T12:00:00.007")
}

func TestNumbersBecomeTextAsInSQLServer(t *testing.T) {
	c := start(t, "CREATE TABLE t (id int PRIMARY KEY, v varchar(9))", "INSERT t VALUES (1, 1), (2, '007')")
	c.expect("SELECT v FROM t WHERE id = 2", "7")
	c.refuses(245, "INSERT t VALUES (3, 1), (4, 'a')")
	c.expect("SELECT CAST(123 AS varchar(2))", "*")
	c.refuses(8115, "SELECT CAST(123 AS nvarchar(2))")
	c.refuses(8115, "SELECT CAST(CAST(123 AS bigint) AS varchar(2))")
	c.expect("SELECT CAST(19e5 AS varchar(20))", "1.9e+006")
	c.expect("SELECT CAST(1e-100 AS varchar(20))", "1e-100")
}
