package value

import (
	"cmp"
	"encoding/binary"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// dateLayouts are the spellings of us_english, whose order is month, day, year. A slash stands for a hyphen and a period too.
var dateLayouts = []string{
	"2006/1/2", "20060102", "1/2/2006", "1/2/06", "060102", "2006", "2/Jan/2006", "2/Jan/06", "2006/Jan/2",
	"Jan 2 2006", "Jan 2 06", "Jan 2006 2", "Jan 2006", "2 Jan 2006", "2 Jan 06", "2 2006 Jan", "2006 Jan 2", "2006 2 Jan", "2006 Jan",
}

var (
	dateSeparators = strings.NewReplacer("-", "/", ".", "/", ",", " ")
	isoDateTime    = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)
	// A time is an hour with minutes, or with AM or PM. After a colon the last part counts thousandths.
	timeSyntax = regexp.MustCompile(`(?i)^(.*?)(?:(?:^|\s+)(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d{1,9})|:(\d{1,3}))?)?\s*([AP]M)?|\s*([AP]M))` +
		`\s*(?:Z|([+-])(\d\d?):(\d\d))?|Z)?$`)
)

func raiseNoTime() {
	Raise(241, "Conversion failed when converting date and/or time from character string.")
}

func parseDate(text string) time.Time {
	text = strings.Join(strings.Fields(dateSeparators.Replace(cmp.Or(text, "1900"))), " ")
	for _, month := range []string{"Jan", "January"} {
		for _, layout := range dateLayouts {
			date, err := time.Parse(strings.Replace(layout, "Jan", month, 1), text)
			if err == nil && !strings.Contains(layout, "2006") && date.Year() >= 2050 { // two digits end at 2049
				return date.AddDate(-100, 0, 0)
			} else if err == nil && date.Year() > 0 {
				return date
			}
		}
	}
	raiseNoTime()
	return time.Time{}
}

func parseTime(text string, to Type) Value {
	const date, hour, minute, second, fraction, thousandths, half, bareHalf, sign, zoneHours, zoneMinutes = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
	if text = strings.TrimSpace(text); isoDateTime.MatchString(text) {
		text = strings.Replace(text, "T", " ", 1)
	}
	match := timeSyntax.FindStringSubmatch(text)
	if match == nil || (to.Kind == DateTime || to.Kind == SmallDateTime) && (len(match[fraction]) > 3 || match[sign] != "") {
		raiseNoTime()
	}
	match[fraction] = (match[fraction] + "000000000")[:9]
	var n [zoneMinutes + 1]int64
	for i := hour; i < len(n); i++ {
		n[i], _ = strconv.ParseInt(match[i], 10, 64) // zero for a part that is absent, or is read as text
	}
	switch half := strings.ToUpper(match[half] + match[bareHalf]); {
	case half == "AM" && n[hour] > 12, half == "PM" && n[hour] == 0:
		raiseNoTime()
	case half == "AM":
		n[hour] %= 12
	case half == "PM" && n[hour] < 12:
		n[hour] += 12
	}
	zone := n[zoneHours]*60 + n[zoneMinutes]
	if n[hour] > 23 || n[minute] > 59 || n[second] > 59 || n[zoneMinutes] > 59 || zone > 14*60 {
		raiseNoTime()
	}
	if match[sign] == "-" {
		zone = -zone
	}
	ticks := (n[hour]*60+n[minute]-zone)*Minute + n[second]*Second + (n[fraction]+50)/100 + n[thousandths]*Second/1000
	return fitTime(Value{N: OfTime(parseDate(match[date])).N + ticks, Zone: int16(zone), Valid: true}, to)
}

// storedTime reads the bytes in which older versions of Management Studio script a date.
func storedTime(stored string, to Type) Value {
	b, be := []byte(stored), binary.BigEndian
	switch {
	case to.Kind == DateTime && len(b) == 8 && be.Uint32(b[4:]) < 300*Day/Second:
		return fitTime(OfInt(Year1900+int64(int32(be.Uint32(b)))*Day+FromThreeHundredths(int64(be.Uint32(b[4:])))), to)
	case to.Kind == SmallDateTime && len(b) == 4 && be.Uint16(b[2:]) < Day/Minute:
		return OfInt(Year1900 + int64(be.Uint16(b))*Day + int64(be.Uint16(b[2:]))*Minute)
	case to.Kind == Date && len(b) == 3:
		return fitTime(OfInt(int64(binary.LittleEndian.Uint32(append(b, 0)))*Day), to)
	}
	Refuse("a conversion of these bytes to %s", to.Name())
	return Null
}
