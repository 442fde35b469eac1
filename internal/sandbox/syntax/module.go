package syntax

import (
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

type (
	// Module is what CREATE and ALTER share for a view and a trigger. Text is the whole batch.
	Module struct {
		isStatement
		Name          Name
		Text          string
		Create, Alter bool // both for CREATE OR ALTER
	}
	// DefineView is CREATE or ALTER VIEW.
	DefineView struct {
		Module
		Query *Query
	}
	// DefineTrigger is CREATE or ALTER TRIGGER, for an AFTER trigger. Events holds INSERT, UPDATE or DELETE.
	DefineTrigger struct {
		Module
		Table  Name
		Events []string
		Body   []Statement
	}
	// SwitchTrigger is ENABLE or DISABLE TRIGGER. Trigger is empty for ALL.
	SwitchTrigger struct {
		isStatement
		Trigger, Table Name
		Disable        bool
	}
)

// module parses the definition of a view or a trigger, or returns nil at another statement.
func (p *parser) module() Statement {
	before := *p
	m := Module{Text: p.sql, Create: p.accept("CREATE")}
	m.Alter = p.accept("OR", "ALTER") || !m.Create && p.accept("ALTER")
	kind := p.acceptAny("VIEW", "TRIGGER")
	if kind == "" {
		*p = before
		return nil
	}
	if before.consumed > 0 {
		value.Raise(111, "'CREATE %s' must be the first statement in a query batch.", kind)
	}
	if m.Name = p.name(); kind == "TRIGGER" {
		return p.trigger(m)
	}
	p.expect("AS")
	view := &DefineView{Module: m, Query: unordered(p.query())}
	p.accept(";")
	p.expectEnd()
	return view
}

func (p *parser) trigger(m Module) Statement {
	p.expect("ON")
	s := &DefineTrigger{Module: m, Table: p.name()}
	p.accept("WITH", "EXECUTE", "AS", "OWNER") // whoever may write is the owner
	p.expectAny("AFTER", "FOR")
	s.Events = list(p, func() string { return p.expectAny("INSERT", "UPDATE", "DELETE") })
	p.accept("NOT", "FOR", "REPLICATION") // no client is a replication agent
	p.expect("AS")
	if s.Body = p.statements(); s.Body == nil {
		p.fail()
	}
	return s
}

func (p *parser) atTriggerSwitch() bool {
	return p.at("ENABLE", "DISABLE") && p.peek().keyword == "TRIGGER"
}

// switchTrigger reads the table from the statement's end, unless it is given.
func (p *parser) switchTrigger(table Name) Statement {
	if table.Object == "" && p.consumed > 0 && !strings.HasSuffix(p.sql[:p.consumed], ";") {
		p.fail() // neither verb is reserved, so the statement before it must be ended
	}
	s := &SwitchTrigger{Table: table, Disable: p.next().keyword == "DISABLE"}
	if p.expect("TRIGGER"); !p.accept("ALL") {
		s.Trigger = p.name()
	}
	if table.Object == "" {
		p.expect("ON")
		s.Table = p.name()
	}
	return s
}
