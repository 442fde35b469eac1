package destination

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones of its own

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// Values says what becomes of the values that a column cannot hold as they are. With the zero value, each is kept in a
// companion or refused.
type Values struct {
	// CutTimes drops a time's seventh digit and its offset, where neither its column nor a companion holds them.
	CutTimes bool
	// TimeZone is the IANA name of the zone of the source's times, for the columns that need one.
	TimeZone string
	// BadText is stop, park or replace.
	BadText string
}

func (v Values) validate() error {
	if !slices.Contains([]string{"", "stop", parkBadText, replaceBadText}, v.BadText) {
		return fault.Settings("LSNFLOW_ON_BAD_TEXT is %q", v.BadText).Fix("use stop, park or replace")
	}
	_, err := loadZone(v.TimeZone)
	return err
}

// treatment is how a column's values are stored, where that is not simply as they come. It is recorded, so that verify and
// later workers go by it whatever their own settings say.
type treatment struct {
	// Companion names the column that has the values which this one cannot hold.
	Companion string `json:"companion,omitempty"`
	// Cut is set if seventh digits and offsets are dropped.
	Cut bool `json:"cut,omitempty"`
	// Zone is that in which the source's times become instants.
	Zone string `json:"zone,omitempty"`
}

// treatments is keyed by the source column's name in lower case.
type treatments map[string]treatment

func (all treatments) of(column string) treatment { return all[strings.ToLower(column)] }

// treatmentsOf returns what the settings and the columns of an existing table call for.
func (s *surveyor) treatmentsOf(m *mapping) treatments {
	found := treatments{}
	for i, column := range m.source.Columns {
		holder := m.existing.column(s.namer.column(m.source.Name, column.Name))
		if holder == nil || holder.Generated || slices.Contains(m.source.Key, i) {
			continue
		}
		c := Column{Type: column.Type, Storage: s.db.storageOf(*holder, column.Type)}
		var how treatment
		// A companion outlives the need for it, or its old values would stand for the new ones.
		had := m.isRecorded() && m.record.Treatments.of(column.Name).Companion != ""
		if companion := s.namer.companion(m, holder.Name); companion != nil && (had || c.needsCompanion() || c.needsZone()) {
			how.Companion = companion.Name
		}
		how.Cut = s.values.CutTimes && how.Companion == "" && c.cutsTimes()
		if c.needsZone() {
			how.Zone = s.values.TimeZone
		}
		if how != (treatment{}) {
			found[strings.ToLower(column.Name)] = how
		}
	}
	return found
}

// replacesText reports whether the table may hold text that was replaced. It does until a rebuild empties it.
func (s *surveyor) replacesText(m *mapping) bool {
	emptied := m.intent.Enrolment == Rebuild && !m.layout.Mode.KeepsPast()
	return s.values.BadText == replaceBadText || m.isRecorded() && m.record.ReplacesText && !emptied
}

// isTreated reports whether the record says how this worker stores the table's values.
func (m *mapping) isTreated() bool {
	return maps.Equal(m.record.Treatments, m.treatments) && m.record.ReplacesText == m.replacesText
}

// recordTreatments has the record say that, and reports whether a worker with the old one would now write wrongly.
func (m *mapping) recordTreatments() (changed bool) {
	changed = !maps.Equal(m.record.Treatments, m.treatments)
	m.record.Treatments = m.treatments
	m.record.ReplacesText = m.replacesText
	return changed
}

// doubtOfTreatment finds stored values that would mean something else, the way that a column is now to be written.
func (s *surveyor) doubtOfTreatment(m *mapping, column schema.Column, holder ExistingColumn) doubt {
	if !m.hasRows {
		return doubt{}
	}
	was, now := m.record.Treatments.of(column.Name), m.treatments.of(column.Name)
	c := Column{Type: column.Type, Storage: s.db.storageOf(holder, column.Type)}
	named := fmt.Sprintf("column %s of %s", Quote(holder.Name), m.existing.Name)
	switch {
	case was.Zone != "" && was.Zone != now.Zone && c.needsZone():
		return doubt{
			cause: fmt.Sprintf("%s has times that were read in zone %s, but the settings now give %s", named, was.Zone, cmp.Or(now.Zone, "none")),
			undo:  "set LSNFLOW_DEST_TIME_ZONE=" + was.Zone,

			ofSettings: true,
		}
	case was.Companion == "" && now.Companion != "" && (was.Cut || c.lacksOffset()):
		return doubt{cause: fmt.Sprintf("%s lacks what %s has already lost", Quote(now.Companion), named), undo: "drop that column"}
	case was.Cut && !now.Cut && c.cutsTimes():
		return doubt{cause: named + " has times that were cut to microseconds", undo: "set LSNFLOW_DEST_TIMES=microseconds", ofSettings: true}
	case was.Companion != "" && now.Companion == "" && s.wantsCompanion(c):
		return doubt{cause: fmt.Sprintf("%s has lost its companion %s", named, Quote(was.Companion))}
	case was.Companion != "" && now.Companion != "" && m.record.Shape.replaces(m.shape, now.Companion):
		return doubt{cause: fmt.Sprintf("column %s of %s was dropped and added again", Quote(now.Companion), m.existing.Name)}
	}
	return doubt{}
}

// treat has a column store its values as the record says. It returns the column's companion, or nil.
func (t *Table) treat(c *Column, how treatment) (companion *Column, err error) {
	if how.Zone != "" {
		if c.zone, err = loadZone(how.Zone); err != nil {
			return nil, err
		}
	}
	c.cuts = how.Cut || how.Companion != "" && c.lacksSeventhDigit()
	c.replacesText = t.record.ReplacesText && !c.isKey && c.Type.Kind() == schema.KindString
	c.hasCompanion = how.Companion != ""
	c.adapt = c.adapter(t.applier.values.BadText == replaceBadText)
	c.check = c.checker()
	c.guardKeyEnd(t.source)
	if !c.hasCompanion {
		return nil, nil
	}
	return t.bindCompanion(*c, how.Companion)
}

// adapter returns the function that gives what the column stores for a present value. It is nil if that is the value itself.
func (c Column) adapter(mayReplace bool) func(schema.Value) schema.Value {
	switch replaces := c.replacesText && mayReplace; {
	case c.cuts || c.zone != nil:
		return func(v schema.Value) schema.Value { return schema.TimeValue(c.storedTime(v.Time())) }
	case replaces || c.trims():
		return func(v schema.Value) schema.Value { return schema.TextValue(c.storedText(v.Text(), replaces)) }
	}
	return nil
}

// stored returns what the column gets for a source's value.
func (c *Column) stored(v schema.Value) schema.Value {
	if c.adapt == nil || !v.IsPresent() {
		return v
	}
	return c.adapt(v)
}

// loadZone returns nil for no name. Local is refused, since it differs from one worker to the next.
func loadZone(name string) (*time.Location, error) {
	if name == "" {
		return nil, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return nil, fault.Settings("LSNFLOW_DEST_TIME_ZONE is %q", name).Fix("use an IANA name, such as Europe/Berlin or UTC")
	}
	return zone, nil
}
