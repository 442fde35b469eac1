package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// difference is a way in which lsnflow's MySQL events are meant to differ from Debezium's.
type difference struct {
	// row is the first cell of its row in docs/start/debezium.md, which gives the reason.
	row   string
	paths *regexp.Regexp
	// holds tells the difference from another at the same path.
	holds func(mismatch) bool
}

func differs(row, paths string, holds func(mismatch) bool) difference {
	return difference{row, regexp.MustCompile("^(" + paths + ")$"), holds}
}

// The beginnings of a column's paths, in a record and in its schema.
const (
	inImage  = `(before|after)\.`
	inSchema = `schema\.value\.before\.`
	// ofDefault ends the paths that a column's default decides.
	ofDefault = `/(default|connect\.default|null_branch)`
)

var knownDifferences = []difference{
	differs("The writer and the time of writing", strings.Join(ownFields, "|"), sameType),
	differs("Attributes named `lsnflow.*`", `schema\.value.*/lsnflow\..*`, onlyOurs),
	differs("Headers", `header\.__debezium\..*`, onlyTheirs),
	differs("`transaction`", `transaction(\..*)?`, func(m mismatch) bool { return !m.isLoad() && (m.theirs == nil || onlyOurs(m)) }),
	differs("`source.sequence`", `source\.sequence`, func(m mismatch) bool { return m.theirs == nil }),
	differs("`source.snapshot` of a load", `source\.snapshot`, func(m mismatch) bool { return m.isLoad() && m.ours == "true" && m.theirs != "false" }),
	differs("`source.file`, `pos` and time of a load", `source\.(file|pos|ts_.s)`, mismatch.isLoad),
	differs("Key schemas", `schema\.key\.key_.*/(connect\.parameters|precision|default|connect\.default)`, anyValues),
	differs("TIMESTAMP in a key", `key|`+inImage+`key_stamp`, func(m mismatch) bool { return isTrimmed(m.ours, m.theirs) }),
	differs("NULL in a column with a default", inImage+`whole`, func(m mismatch) bool { return m.ours == nil && m.theirs == int32(-7) }),
	differs("`DEFAULT CURRENT_TIMESTAMP`", inSchema+`clock_.*`+ofDefault, onlyTheirs),
	differs("The default of a binary column", inSchema+`varied_bytes`+ofDefault, anyValues),
	differs("Generated columns", `(`+inImage+`|`+inSchema+`)generated_.*|schema\.value\.before/fields`, lacksGenerated),
	differs("Geometry", `(`+inImage+`|`+inSchema+`)geo_.*`, isSameGeometry),
	differs("JSON in a change", inImage+`document`, func(m mismatch) bool { return !m.isLoad() && isSameJSON(m) }),
	differs("FLOAT in a load", inImage+`single`, func(m mismatch) bool { return m.isLoad() && isRoundedToSixDigits(m) }),
	differs("TIMESTAMP in a load", inImage+`stamp[36]`, func(m mismatch) bool { return m.isLoad() && isTrimmed(m.theirs, m.ours) }),
	differs("An ENUM member with a comma, in a change", inImage+`odd_choice`, func(m mismatch) bool { return m.ours == "a,b" && m.theirs == `a\,b` }),
	differs("BOOL in a table that Debezium saw created", `(`+inImage+`|`+inSchema+`)late_flag.*`, anyValues),
	differs("REAL in such a table", `(`+inImage+`|`+inSchema+`)late_real.*`, anyValues),
	differs("YEAR 0000", inImage+`years`, func(m mismatch) bool { return m.ours == int32(0) }),
	differs("A date before the year 100", inImage+`early_day`, isInAnotherCentury),
	differs("Zero dates", `(`+inImage+`|`+inSchema+`)zero_day.*`, anyValues),
}

func (m mismatch) isLoad() bool { return m.ourRecord["op"] == "r" }

func anyValues(mismatch) bool    { return true }
func onlyOurs(m mismatch) bool   { return m.theirs == absent{} }
func onlyTheirs(m mismatch) bool { return m.ours == absent{} }
func sameType(m mismatch) bool   { return reflect.TypeOf(m.ours) == reflect.TypeOf(m.theirs) }

var trailingZeros = regexp.MustCompile(`\.?0*Z$`)

// isTrimmed reports whether a time is another without its trailing zeros. Each may be the bytes of a key, after their length.
func isTrimmed(short, long any) bool {
	text := func(value any) string {
		if key, isKey := value.([]byte); isKey {
			return string(key[1:])
		}
		return fmt.Sprint(value)
	}
	return strings.HasSuffix(text(long), "0Z") && text(short) == trailingZeros.ReplaceAllString(text(long), "Z")
}

func lacksGenerated(m mismatch) bool {
	return onlyTheirs(m) || m.theirs == fmt.Sprint(m.ours, " generated_stored generated_virtual")
}

// isSameGeometry holds lsnflow's bytes to the SRID and the WKB in Debezium's record.
func isSameGeometry(m mismatch) bool {
	ours, isValue := m.ours.([]byte)
	if !isValue {
		return onlyTheirs(m) || m.ours == "bytes" && (m.theirs == "record" || m.theirs == "io.debezium.data.geometry.Geometry")
	}
	srid, _ := m.theirRecord[m.path+".srid"].(int32)
	wkb, _ := m.theirRecord[m.path+".wkb"].([]byte)
	return bytes.Equal(ours, append(binary.LittleEndian.AppendUint32(nil, uint32(srid)), wkb...))
}

func isSameJSON(m mismatch) bool {
	var ours, theirs any
	err := errors.Join(json.Unmarshal(fmt.Append(nil, m.ours), &ours), json.Unmarshal(fmt.Append(nil, m.theirs), &theirs))
	return err == nil && reflect.DeepEqual(ours, theirs)
}

func isRoundedToSixDigits(m mismatch) bool {
	rounded, err := strconv.ParseFloat(fmt.Sprintf("%.6g", m.ours), 32)
	return err == nil && m.theirs == float32(rounded)
}

func isInAnotherCentury(m mismatch) bool {
	date := func(value any) time.Time {
		days, _ := value.(int32)
		return time.Unix(0, 0).UTC().AddDate(0, 0, int(days))
	}
	const withoutCentury = "06-01-02"
	return date(m.ours).Year() < 100 && date(m.ours).Format(withoutCentury) == date(m.theirs).Format(withoutCentury)
}

// verdict counts the known differences by their rows, and keeps an example of each other one.
type verdict struct {
	seen     map[string]int
	unlisted map[string]string
}

func newVerdict() verdict { return verdict{seen: map[string]int{}, unlisted: map[string]string{}} }

func (v verdict) judge(table string, m mismatch) {
	at := slices.IndexFunc(knownDifferences, func(d difference) bool { return d.paths.MatchString(m.path) && d.holds(m) })
	if at < 0 {
		v.unlisted[m.path+" of table "+table] = m.String()
	} else {
		v.seen[knownDifferences[at].row]++
	}
}

func (v verdict) err() error {
	var faults []error
	for _, place := range slices.Sorted(maps.Keys(v.unlisted)) {
		faults = append(faults, fmt.Errorf("not listed: at %s, %s", place, v.unlisted[place]))
	}
	for _, known := range knownDifferences {
		if v.seen[known.row] == 0 {
			faults = append(faults, fmt.Errorf("listed, but not seen: %s", known.row))
		}
	}
	return errors.Join(faults...)
}
