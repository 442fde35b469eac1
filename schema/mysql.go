package schema

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A MySQL column has the Type that holds its values. Where that says too little, its SourceType is MySQL's own
// declaration, and chooses the form that Debezium's MySQL connector gives it.

// The values of Column.SourceType that take no size or members.
const (
	MySQLUnsignedBigint = "bigint unsigned"
	MySQLYear           = "year"
	MySQLJSON           = "json"
)

// mysqlFormOf is formOf for a column of MySQL's.
func mysqlFormOf(column Column, inKey bool, mode Mode) form {
	f := formOf(column.Type, mode)
	name, size, _ := strings.Cut(strings.TrimSuffix(column.SourceType, ")"), "(")
	switch kind := column.Type.Kind(); {
	case column.Redaction != "" && column.Redaction != "blank":
		// Every other mask gives plain text.
	case name == MySQLUnsignedBigint && kind == KindDecimal && mode == Debezium:
		return signedForm()
	case name == "float" && kind == KindReal && mode == Debezium:
		return formOf(Type{Name: "float"}, mode)
	case kind == KindDateTimeOffset && mode == Debezium && !inKey:
		// Debezium's changes have all of a TIMESTAMP's digits. A key's bytes must stay the same when it gets more.
		f.encode = func(dst []byte, v Value) ([]byte, bool) {
			return appendBytes(dst, append(appendDateTime(make([]byte, 0, len(time.RFC3339Nano)), v, column.Type.Scale), 'Z')), true
		}
	case name == MySQLYear && kind == KindInt:
		f.avro = timeType("int", "Year")
	case name == "time" && kind == KindString:
		scale, _ := strconv.Atoi(size)
		return spanForm(min(max(scale, 0), 6))
	case name == "bit" && kind == KindBinary:
		return bitsForm(size)
	case name == MySQLJSON:
		f.avro = dataType(f.avro.Type, "Json", nil)
	case name == "enum":
		f.avro = dataType(f.avro.Type, "Enum", allowed(column))
	case name == "set":
		f.avro = dataType(f.avro.Type, "EnumSet", allowed(column))
	}
	return f
}

func dataType(wire, name string, parameters *connectParameters) avroType {
	return avroType{Type: wire, ConnectName: "io.debezium.data." + name, ConnectVersion: 1, ConnectParameters: parameters}
}

func allowed(column Column) *connectParameters {
	members := column.Members()
	for i, member := range members {
		members[i] = strings.ReplaceAll(member, ",", `\,`)
	}
	return &connectParameters{Allowed: strings.Join(members, ",")}
}

var (
	quotedMember  = regexp.MustCompile(`'(?:[^']|'')*'`)
	memberEscapes = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

// Members returns the labels of a MySQL ENUM or SET, in their order. It is nil for any other column.
func (c Column) Members() (members []string) {
	for _, quoted := range quotedMember.FindAllString(c.SourceType, -1) {
		members = append(members, memberEscapes.Replace(quoted[1:len(quoted)-1]))
	}
	return members
}

// signedForm has no room for the upper half of a BIGINT UNSIGNED, which Debezium makes negative.
func signedForm() form {
	return form{
		avro: avroType{Type: "long"},
		encode: func(dst []byte, v Value) ([]byte, bool) {
			n, err := strconv.ParseInt(v.text, 10, 64)
			return appendLong(dst, n), err == nil && n >= 0
		},
		decode: func(n int64, _ []byte) (Value, bool) { return TextValue(strconv.FormatInt(n, 10)), n >= 0 },
		zero:   TextValue("0"),
		beyond: "a number above 9223372036854775807, the most that Debezium's BIGINT UNSIGNED holds",
	}
}

// bitsForm is little-endian, and the value big-endian.
func bitsForm(length string) form {
	bits, _ := strconv.ParseUint(length, 10, 7)
	return form{
		avro: dataType("bytes", "Bits", &connectParameters{Length: length}),
		encode: func(dst []byte, v Value) ([]byte, bool) {
			dst = appendBytes(dst, v.text)
			slices.Reverse(dst[len(dst)-len(v.text):])
			return dst, true
		},
		decode: func(_ int64, raw []byte) (Value, bool) {
			raw = slices.Clone(raw)
			slices.Reverse(raw)
			return TextValue(string(raw)), true
		},
		zero: TextValue(string(make([]byte, (bits+7)/8))),
	}
}

const microsPerSecond = 1_000_000

// spanForm counts the microseconds of a TIME, whose value is text such as -838:59:59.00.
func spanForm(scale int) form {
	return form{
		avro: timeType("long", "MicroTime"),
		encode: func(dst []byte, v Value) ([]byte, bool) {
			micros := spanMicros(v.text)
			return appendLong(dst, micros), spanText(micros, scale) == v.text
		},
		decode: func(micros int64, _ []byte) (Value, bool) {
			text := spanText(micros, scale)
			return TextValue(text), spanMicros(text) == micros
		},
		zero:   TextValue(spanText(0, scale)),
		beyond: "a text that is not a TIME",
	}
}

// spanMicros reads what spanText wrote. Other text gives a number for which spanText writes something else.
func spanMicros(text string) int64 {
	clock, negative := strings.CutPrefix(text, "-")
	clock, fraction, _ := strings.Cut(clock, ".")
	var seconds int64
	for part := range strings.SplitSeq(clock, ":") {
		n, _ := strconv.ParseInt(part, 10, 16)
		seconds = seconds*60 + n
	}
	micros, _ := strconv.ParseInt((fraction + "000000")[:6], 10, 32)
	micros += seconds * microsPerSecond
	if negative {
		return -micros
	}
	return micros
}

func spanText(micros int64, scale int) string {
	sign := ""
	if micros < 0 {
		sign, micros = "-", -micros
	}
	seconds := micros / microsPerSecond
	text := fmt.Sprintf("%s%02d:%02d:%02d", sign, seconds/3600, seconds/60%60, seconds%60)
	if scale == 0 {
		return text
	}
	return text + fmt.Sprintf(".%06d", micros%microsPerSecond)[:1+scale]
}

// mysqlSourceFields follow the fields that all of Debezium's connectors have. Those of its MySQL connector have no place
// for an LSN, so the lossless mode adds SQL Server's.
func mysqlSourceFields(mode Mode) []avroField {
	fields := []avroField{
		optional("table", "string"),
		required("server_id", "long"),
		optional("gtid", "string"),
		required("file", "string"),
		required("pos", "long"),
		required("row", "int"),
		optional("thread", "long"),
		optional("query", "string"),
	}
	if mode == Lossless {
		fields = append(fields, lsnFields()...)
	}
	return fields
}

// appendBinlogPlace appends mysqlSourceFields from server_id to query. A row that was read from its table has the zero place.
func appendBinlogPlace(dst []byte, place *BinlogPlace) []byte {
	dst = appendLong(dst, int64(place.ServerID))
	if place.GTID == "" {
		dst = append(dst, firstBranch)
	} else {
		dst = appendBytes(append(dst, secondBranch), place.GTID)
	}
	dst = appendLong(appendLong(appendBytes(dst, place.File), place.Offset), int64(place.Row))
	return append(appendOptionalLong(dst, int64(place.Thread), place.Thread != 0), firstBranch)
}

// skipMySQLTable passes over mysqlSourceFields up to query.
func (r *reader) skipMySQLTable() {
	r.optionalBytes()         // table
	r.long()                  // server_id
	r.optionalBytes()         // gtid
	r.bytes()                 // file
	_, _ = r.long(), r.long() // pos, row
	r.skipOptionalLongs(1)    // thread
	r.optionalBytes()         // query
}

// appendPlace appends source.sequence for an envelope without lsnFields: null, the commit's LSN, or that, a slash and the change's.
func appendPlace(dst []byte, event *Event) []byte {
	if event.ChangeLSN.IsZero() {
		return appendOptionalLSN(dst, event.CommitLSN)
	}
	dst = event.CommitLSN.appendText(appendLong(append(dst, secondBranch), 2*lsnTextSize+1))
	return event.ChangeLSN.appendText(append(dst, '/'))
}

// connector names Debezium's for an engine.
func (e Engine) connector() string { return cmp.Or(string(e), "sqlserver") }
