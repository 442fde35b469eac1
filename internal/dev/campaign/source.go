//go:build unix

package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// source is the database that the workload writes to. Its tables are in the schema, or the database, dbo.
type source interface {
	// url is the workers' way to it, and db the campaign's own.
	url() string
	db() *sql.DB
	// exec runs statements whose outcome no fault can make uncertain.
	exec(ctx context.Context, statements ...string) error
	// capture has a table's changes logged from now on.
	capture(ctx context.Context, table string) error
	// commit sees to it that a transaction commits once, and after each earlier one that claims a key of its own.
	// It may return before that. drain returns after that, for all of them.
	commit(ctx context.Context, t transaction) error
	drain(ctx context.Context) error
	// committed returns the transactions as the server itself lists them, in the order of their commits.
	committed(ctx context.Context) ([]committed, error)
	close() error
}

// transaction is one that the model already has. Its last statement gives the clock's row clockKey the stamp.
type transaction struct {
	tick            int
	statements      []string
	claims          []claim
	clockKey, stamp int64
}

// claim names a key that a transaction may read or write.
type claim struct {
	table string
	id    int64
}

type committed struct {
	tick int
	lsn  string
}

// sourceKind holds all else in which one source differs from another.
type sourceKind struct {
	name  string
	start func(context.Context, *campaign) (source, error)
	// writers is how many transactions may be open at once.
	writers int
	polled  []polledTable
	// cascades is true if foreign keys may cascade.
	cascades bool
	// takesUpLate is true if a new table or column is captured from when the producer takes it up, which only its topic tells.
	takesUpLate bool

	// faults hit the source itself.
	faults    []action
	loadTable action
	// schemaChange has one step or two, which come in different rounds.
	schemaChange []action
	// lacks names the disturbances that mean nothing for it.
	lacks []string
}

var sourceKinds = []sourceKind{standInKind, binlogKind("mysql"), binlogKind("mariadb")}

func pickSource(name string) (sourceKind, error) {
	var names []string
	for _, kind := range sourceKinds {
		if kind.name == name {
			return kind, nil
		}
		names = append(names, kind.name)
	}
	return sourceKind{}, fmt.Errorf("choose from %s", strings.Join(names, ", "))
}

func (k sourceKind) possible(disturbances []disturbance) []disturbance {
	return slices.DeleteFunc(slices.Clone(disturbances), func(d disturbance) bool { return slices.Contains(k.lacks, d.name) })
}
