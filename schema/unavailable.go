package schema

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// unavailablePlaceholder stands for an unavailable string or binary value in Debezium mode.
const unavailablePlaceholder = "__debezium_unavailable_value"

// The envelope's last field in lossless mode lists the unavailable values, each as one of these prefixes and a
// field name. A text with half of a surrogate pair is listed so too, and then again with exactMark and its UTF-16 in hex.
// A reader that knows nothing of the second entry lacks the value, and never has a wrong one.
const (
	beforePrefix = "before."
	afterPrefix  = "after."
	exactMark    = "="
)

// appendUnavailable is for an event whose images lack some value.
func (p *plan) appendUnavailable(dst []byte, event *Event) []byte {
	images := [...]struct {
		prefix string
		row    Row
	}{{beforePrefix, event.Before}, {afterPrefix, event.After}}
	var count int64
	for _, image := range images {
		for i, v := range image.row {
			if v.IsUnavailable() {
				count++
			} else if p.fields[i].domain.isHalfPaired(v) {
				count += 2
			}
		}
	}
	dst = appendLong(append(dst, secondBranch), count)
	for _, image := range images {
		for i, v := range image.row {
			name, halfPaired := p.fields[i].avroName, p.fields[i].domain.isHalfPaired(v)
			if v.IsUnavailable() || halfPaired {
				dst = appendLong(dst, int64(len(image.prefix)+len(name)))
				dst = append(append(dst, image.prefix...), name...)
			}
			if halfPaired {
				dst = appendBytes(dst, image.prefix+name+exactMark+hex.EncodeToString(ToUTF16(v.text)))
			}
		}
	}
	return appendLong(dst, 0) // no more blocks
}

// place is where an entry of the list points. The zero value is no place.
type place struct {
	in     holder
	column int
}

// places returns the entries that the list can hold.
func (p *plan) places() map[string]place {
	places := make(map[string]place, 2*len(p.fields))
	for i := range p.fields {
		if f := &p.fields[i]; !f.inKey {
			places[beforePrefix+f.avroName] = place{in: inBefore, column: i}
			places[afterPrefix+f.avroName] = place{in: inAfter, column: i}
		}
	}
	return places
}

// images holds an event's rows. before is nil if the event has none, or if it was not decoded.
type images struct {
	before, after Row
	hasBefore     bool
}

func (d *Decoder) readUnavailable(r *reader, rows images) (err error) {
	r.array(func() {
		entry := r.bytes()
		if err == nil && !r.failed {
			err = d.markUnavailable(rows, string(entry))
		}
	})
	return err
}

// markUnavailable marks or restores a listed value, if its image was decoded.
func (d *Decoder) markUnavailable(rows images, entry string) error {
	name, digits, exact := strings.Cut(entry, exactMark)
	at := d.places()[name]
	row, hasImage := rows.before, at.in == inBefore && rows.hasBefore
	if at.in == inAfter {
		row, hasImage = rows.after, rows.after != nil
	}
	switch {
	case !hasImage:
		return errors.New("the list of unavailable values names a key column, or a field that the event lacks")
	case row == nil:
		return nil
	case exact:
		return d.plan.fields[at.column].restore(&row[at.column], digits)
	case !row[at.column].IsNull():
		return fmt.Errorf("column %q is listed as unavailable, but is not null", d.plan.fields[at.column].Name)
	}
	row[at.column] = Unavailable()
	return nil
}

// restore replaces a value that was listed as unavailable with the text that has half of a surrogate pair.
func (f *field) restore(listed *Value, digits string) error {
	encoded, err := hex.DecodeString(digits)
	v := TextValue(FromUTF16(encoded))
	if err != nil || len(encoded)%2 != 0 || !listed.IsUnavailable() || !f.domain.isHalfPaired(v) {
		return fmt.Errorf("column %q is listed with a value that does not belong there", f.Name)
	}
	*listed = v
	return nil
}
