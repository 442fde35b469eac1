package syntax

import "github.com/lsnflow/lsnflow/internal/sandbox/value"

type (
	// AlterDatabase is ALTER DATABASE ... SET. Database is empty for CURRENT.
	AlterDatabase struct {
		isStatement
		Database string
		Tracking *TrackingOptions
		Lacking  string // an option that the stand-in cannot set
	}
	// TrackingOptions are those of SET CHANGE_TRACKING. An omitted one is empty.
	TrackingOptions struct {
		State, AutoCleanup, Units string
		Retention                 int
	}
	// TrackTable is ALTER TABLE ... ENABLE or DISABLE CHANGE_TRACKING.
	TrackTable struct {
		isStatement
		Table  Name
		Enable bool
	}
)

func (p *parser) trackingOptions() *TrackingOptions {
	s := &TrackingOptions{}
	if p.accept("=") {
		s.State = p.expectAny("ON", "OFF")
	}
	if s.State == "OFF" || s.State == "ON" && !p.at("(") {
		return s
	}
	parenthesized(p, func() bool {
		if p.accept("AUTO_CLEANUP", "=") {
			s.AutoCleanup = p.expectAny("ON", "OFF")
			return true
		}
		p.expect("CHANGE_RETENTION", "=")
		if s.Retention = p.integer(); s.Retention < 1 {
			p.fail()
		}
		s.Units = p.expectAny("MINUTES", "HOURS", "DAYS")
		return true
	})
	return s
}

func (p *parser) trackTable(table Name) Statement {
	s := &TrackTable{Table: table, Enable: p.next().keyword == "ENABLE"}
	if p.expect("CHANGE_TRACKING"); s.Enable {
		p.match("WITH ( TRACK_COLUMNS_UPDATED = OFF )")
	}
	return s
}

// changeTable parses what follows CHANGETABLE(CHANGES.
func (p *parser) changeTable() Source {
	s := Source{Name: p.name()}
	p.expect(",")
	if p.token.kind != numberToken && p.token.kind != variableToken && !p.at("NULL") {
		p.fail()
	}
	s.ChangesAfter = p.closed(p.primary())
	if s.Alias = p.alias(); s.Alias == "" {
		value.Raise(22104, "A table returned by the CHANGETABLE function must be aliased.")
	}
	return s
}
