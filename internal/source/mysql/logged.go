package mysql

import (
	"context"
	"encoding/binary"
	"math"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"

	types "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/lsnflow/lsnflow/internal/source/mysql/binlog"
	"github.com/lsnflow/lsnflow/schema"
)

// loggedForm is a column's type as the binlog has it.
type loggedForm struct {
	// kind is one of the protocol's types. A CHAR, an ENUM and a SET each have their own.
	kind     byte
	unsigned bool
	// charset is nil for what is no string. labels are an ENUM's or a SET's, in that character set.
	charset *charset
	labels  []string
}

func formOf(logged *binlog.Table, place int) loggedForm {
	switch m := logged.Map; {
	case m.IsEnumColumn(place):
		return loggedForm{kind: types.MYSQL_TYPE_ENUM, labels: m.EnumStrValueMap()[place]}
	case m.IsSetColumn(place):
		return loggedForm{kind: types.MYSQL_TYPE_SET, labels: m.SetStrValueMap()[place]}
	default:
		return loggedForm{kind: m.ColumnType[place], unsigned: logged.Unsigned[place]}
	}
}

// valueReader turns one of the library's present values into the one that a load gives. Its error may be errUnfit.
type valueReader func(any) (schema.Value, error)

func unfit(any) (schema.Value, error) { return schema.Value{}, errUnfit }

func fitting(value schema.Value, fits bool) (schema.Value, error) {
	if !fits {
		return value, errUnfit
	}
	return value, nil
}

// reader takes only a form that means the same as the column does now. It leaves the conversion of others to the server.
func (f loggedForm) reader(ctx context.Context, w wanted) valueReader {
	kind, declared := w.column.Type.Kind(), w.declared
	only := func(applies bool, read valueReader) valueReader {
		if !applies {
			return unfit
		}
		return read
	}
	switch f.kind {
	case types.MYSQL_TYPE_TINY, types.MYSQL_TYPE_SHORT, types.MYSQL_TYPE_INT24, types.MYSQL_TYPE_LONG, types.MYSQL_TYPE_LONGLONG, types.MYSQL_TYPE_YEAR:
		return f.readInteger(kind, w.onlySigned)
	case types.MYSQL_TYPE_FLOAT, types.MYSQL_TYPE_DOUBLE:
		read := reader(w.column.Type)
		return func(v any) (schema.Value, error) { return fitting(read(v)) }
	case types.MYSQL_TYPE_NEWDECIMAL:
		return only(kind == schema.KindDecimal, func(v any) (schema.Value, error) { return fitting(fromBytes(textOf(v), kind)) })
	case types.MYSQL_TYPE_BIT:
		return only(declared.is("bit"), func(v any) (schema.Value, error) { return readBits(v, declared.precision) })
	case types.MYSQL_TYPE_DATE, types.MYSQL_TYPE_NEWDATE:
		return only(declared.is("date"), func(v any) (schema.Value, error) { return fitting(fromBytes(textOf(v), kind)) })
	case types.MYSQL_TYPE_DATETIME, types.MYSQL_TYPE_DATETIME2:
		return only(declared.is("datetime"), readClock(kind, declared.scale))
	case types.MYSQL_TYPE_TIMESTAMP, types.MYSQL_TYPE_TIMESTAMP2:
		return only(declared.is("timestamp"), readClock(kind, declared.scale))
	case types.MYSQL_TYPE_TIME, types.MYSQL_TYPE_TIME2:
		return only(declared.is("time"), readClock(kind, declared.scale))
	case types.MYSQL_TYPE_JSON:
		return only(declared.is("json"), func(v any) (schema.Value, error) { return readJSON(textOf(v)) })
	case types.MYSQL_TYPE_GEOMETRY:
		return only(declared.isSpatial(), func(v any) (schema.Value, error) { return schema.TextValue(textOf(v)), nil })
	}
	switch {
	case f.charset == nil:
		return unfit
	case f.labels != nil:
		return only(declared.isText(), func(v any) (schema.Value, error) { return f.readMembers(ctx, v, w.inKey) })
	case f.charset.name == binaryCharset:
		return func(v any) (schema.Value, error) { return readBinary(textOf(v), declared, kind) }
	}
	return only(declared.isText(), func(v any) (schema.Value, error) {
		text, err := f.charset.decode(ctx, textOf(v), w.inKey)
		if declared.is("char") {
			text = strings.TrimRight(text, " ")
		}
		return schema.TextValue(text), err
	})
}

func textOf(v any) string {
	if raw, is := v.([]byte); is {
		return string(raw)
	}
	text, _ := v.(string)
	return text
}

// integerBits holds the size of each type that can be unsigned.
var integerBits = map[byte]int{
	types.MYSQL_TYPE_TINY: 8, types.MYSQL_TYPE_SHORT: 16, types.MYSQL_TYPE_INT24: 24, types.MYSQL_TYPE_LONG: 32, types.MYSQL_TYPE_LONGLONG: 64,
}

func (f loggedForm) readInteger(kind schema.Kind, onlySigned bool) valueReader {
	mask := uint64(math.MaxUint64) >> (64 - integerBits[f.kind])
	return func(v any) (schema.Value, error) {
		number := reflect.ValueOf(v).Int()
		if f.unsigned && number < 0 {
			unsigned := uint64(number) & mask
			if unsigned > math.MaxInt64 {
				return fitting(schema.TextValue(strconv.FormatUint(unsigned, 10)), kind == schema.KindDecimal && !onlySigned)
			}
			number = int64(unsigned)
		}
		if kind == schema.KindDecimal {
			return schema.TextValue(strconv.FormatInt(number, 10)), nil
		}
		return fitting(schema.IntValue(number), kind == schema.KindInt)
	}
}

func readBits(v any, width int) (schema.Value, error) {
	bits, _ := v.(int64)
	if width == 1 {
		return schema.IntValue(bits), nil
	}
	whole := binary.BigEndian.AppendUint64(nil, uint64(bits))
	return fitting(schema.TextValue(string(whole[8-(width+7)/8:])), uint64(bits)>>width == 0)
}

// readClock gives a text just the digits that its column has. The library leaves a TIME as text, and a date that is early
// or off the calendar.
func readClock(kind schema.Kind, scale int) valueReader {
	return func(v any) (schema.Value, error) {
		text := textOf(v)
		moment, isMoment := v.(time.Time)
		switch {
		case kind != schema.KindString && isMoment:
			return schema.TimeValue(moment.UTC()), nil
		case kind != schema.KindString:
			return fitting(fromBytes(text, kind))
		case isMoment:
			text = moment.UTC().Format(dateTimeLayout)
		}
		whole, fraction, _ := strings.Cut(text, ".")
		fraction += "000000"
		return fitting(schema.TextValue(strings.TrimSuffix(whole+"."+fraction[:scale], ".")), strings.Trim(fraction[scale:], "0") == "")
	}
}

func (f loggedForm) readMembers(ctx context.Context, v any, inKey bool) (schema.Value, error) {
	number, _ := v.(int64)
	var members []string
	for i, label := range f.labels {
		if f.kind == types.MYSQL_TYPE_ENUM && number != int64(i+1) || f.kind == types.MYSQL_TYPE_SET && uint64(number)>>i&1 == 0 {
			continue
		}
		member, err := f.charset.decode(ctx, label, inKey)
		if err != nil {
			return schema.Value{}, err
		}
		// The server puts no comma after an empty text.
		if member != "" || len(members) > 0 {
			members = append(members, member)
		}
	}
	return schema.TextValue(strings.Join(members, ",")), nil
}

// readBinary gives a value of fixed size the zeros that the log leaves off its end.
func readBinary(raw string, declared declaration, kind schema.Kind) (schema.Value, error) {
	padded := func(size int) []byte { return append([]byte(raw), make([]byte, max(0, size-len(raw)))...) }
	switch {
	case declared.is("binary"):
		return schema.TextValue(string(padded(int(declared.length)))), nil
	case declared.is("uuid"):
		id, err := uuid.FromBytes(padded(len(uuid.Nil)))
		return fitting(schema.TextValue(strings.ToUpper(id.String())), err == nil)
	case declared.is("inet4"):
		address, ok := netip.AddrFromSlice(padded(4))
		return fitting(schema.TextValue(address.String()), ok && address.Is4())
	case declared.is("inet6"):
		return fitting(schema.TextValue(inet6Text(padded(16))), len(raw) <= 16)
	}
	return fitting(schema.TextValue(raw), kind == schema.KindBinary && !declared.is("bit"))
}

// inet6Text follows MariaDB, which shortens even one group of zeros, and writes more addresses with dots than RFC 5952 does.
func inet6Text(address []byte) string {
	var groups []string
	var gap, longest, run int
	for i := range 8 {
		group := binary.BigEndian.Uint16(address[2*i:])
		groups = append(groups, strconv.FormatUint(uint64(group), 16))
		if run++; group != 0 {
			run = 0
		}
		if run > longest {
			gap, longest = i+1-run, run
		}
	}
	if gap == 0 && (longest == 6 || longest == 5 && groups[5] == "ffff") {
		groups = append(groups[:6], netip.AddrFrom4([4]byte(address[12:])).String())
	}
	if longest == 0 {
		return strings.Join(groups, ":")
	}
	return strings.Join(groups[:gap], ":") + "::" + strings.Join(groups[gap+longest:], ":")
}

// readJSON gives the library's compact text the server's spaces and escapes.
func readJSON(compact string) (schema.Value, error) {
	if compact == "" {
		return schema.TextValue("null"), nil
	}
	var text strings.Builder
	quoted := false
	for i := 0; i < len(compact); i++ {
		c := compact[i]
		if c == '\\' {
			if code, err := strconv.ParseUint(compact[i+2:min(i+6, len(compact))], 16, 16); compact[i+1] == 'u' && err == nil && code >= ' ' {
				text.WriteRune(rune(code))
				i += 5
			} else {
				text.WriteString(compact[i : i+2])
				i++
			}
			continue
		}
		text.WriteByte(c)
		if quoted = quoted != (c == '"'); !quoted && (c == ',' || c == ':') {
			text.WriteByte(' ')
		}
	}
	// The server prints some opaque values in its own way.
	return fitting(schema.TextValue(text.String()), !strings.Contains(compact, `"base64:type`))
}
