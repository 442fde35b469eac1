//go:build unix

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

const (
	// A car's balance is the key of its owner, and follows that key's change or delete.
	owners = "owners"
	cars   = "cars"
	// Owners begin with keys 1 to 40, and so with five cars each.
	firstOwners, highestOwner = 40, 60
	// Cascades come in every third spell of so many changes of owners, and there in one of cascadeOdds. No commit is consistent
	// while they come faster than they are repaired.
	spellChanges, cascadeOdds = 20, 3
)

func (w *workload) createFamily(ctx context.Context) error {
	if err := w.create(ctx, owners, firstOwners); err != nil {
		return err
	}
	rows := w.firstRows(firstRows)
	for i := range rows {
		rows[i].balance = 1 + rows[i].id%firstOwners
	}
	foreignKey := fmt.Sprintf(", FOREIGN KEY (balance) REFERENCES dbo.%s (id) ON DELETE CASCADE ON UPDATE CASCADE", owners)
	if err := w.fill(ctx, cars, foreignKey, rows); err != nil {
		return err
	}
	return w.capture(ctx, cars)
}

// addToFamily changes an owner and a car, in every fifth transaction. Those wait for each other.
func (w *workload) addToFamily(amount int64) {
	parent, child := w.model.table(owners), w.model.table(cars)
	if parent == nil || w.random.IntN(5) != 0 {
		return
	}
	w.claim(parent, 0)
	owner, car := 1+w.random.Int64N(highestOwner), 1+w.random.Int64N(highestKey)
	if _, exists := parent.rows[owner]; exists {
		w.add(parent, owner, owner, amount)
	} else {
		w.insert(parent, owner, amount)
	}
	switch was, exists := child.rows[car]; {
	case !exists:
		w.insert(child, car, owner)
	case w.random.IntN(8) == 0:
		w.remove(child, car)
	default:
		w.add(child, car, car, owner-was.balance)
	}
	w.ownerChanges++
	if w.ownerChanges/spellChanges%3 == 0 && w.random.IntN(cascadeOdds) == 0 {
		w.cascade(parent, child, owner)
	}
}

// cascade gives an owner another key if that one is free, and else deletes it.
func (w *workload) cascade(parent, child *table, owner int64) {
	other := 1 + w.random.Int64N(highestOwner)
	_, deletes := parent.rows[other]
	if deletes {
		w.remove(parent, owner)
	} else {
		w.changeKey(parent, owner, other)
	}
	for _, id := range slices.Sorted(maps.Keys(child.rows)) {
		r := child.rows[id]
		if r.balance != owner {
			continue
		}
		if r.balance = other; deletes {
			r = row{}
		}
		w.model.putUnlogged(child, id, r)
	}
}
