//go:build unix

package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"strings"
)

// A member's email, card and memo always have the secret mark, and its remark has it while the row is outside the filter.
const (
	tableFile = `tables:
  - match: dbo.members
    where: {tenant: 1}
    redact: {email: hash, card: 'last:4', memo: blank}
  - {match: dbo.loans, destination: {mode: history}}
  - {match: dbo.cards, destination: {mode: log}}
`
	hashKey = secretMark + "0123456789abcdef"

	shownTenant, hiddenTenant = 1, 2
	// cardDigits is how many of a stamp's digits a card has after the mark.
	cardDigits = 9
)

// sourceFilter returns the clause with which the source gives the rows that are to be published.
func sourceFilter(t *table) string {
	if t.name != members {
		return ""
	}
	return fmt.Sprint(" WHERE tenant = ", shownTenant)
}

// personal is the clear email, card and memo of the row with a stamp.
func personal(stamp int64) string { return fmt.Sprintf("%s%0*d", secretMark, cardDigits, stamp) }

func remark(tenant int) string {
	if tenant == shownTenant {
		return "shown"
	}
	return secretMark + "hidden"
}

func memberValues(r row, tenant int) string {
	return fmt.Sprintf("(%d, %d, %d, %d, '%s', '%s', '%[6]s', '%[6]s', '%[6]s')", r.id, r.balance, r.stamp, tenant, remark(tenant), personal(r.stamp))
}

// createMembers leaves every third row outside the filter.
func (w *workload) createMembers(ctx context.Context) error {
	var (
		shown  []row
		values []string
	)
	for id := int64(1); id <= firstRows; id++ {
		r := row{id: id, stamp: w.stamp}
		if id%3 == 0 {
			w.hidden[id] = true
			values = append(values, memberValues(r, hiddenTenant))
		} else {
			shown = append(shown, r)
			values = append(values, memberValues(r, shownTenant))
		}
	}
	w.model.addTable(members, shown)
	err := w.exec(ctx, "CREATE TABLE dbo.members (id bigint NOT NULL PRIMARY KEY, balance bigint NOT NULL, stamp bigint NOT NULL, tenant int NOT NULL, "+
		"remark varchar(30) NOT NULL, email varchar(30) NOT NULL, card varchar(30) NOT NULL, memo varchar(30) NOT NULL, secret varchar(30) NOT NULL)",
		"INSERT dbo.members VALUES "+strings.Join(values, ", "))
	if err != nil {
		return err
	}
	return w.capture(ctx, members)
}

// moveMember inserts, updates or deletes a row on either side of the filter. An update may cross it, change the key, or both.
func (w *workload) moveMember(t *table, id, other, amount int64) {
	exists := func(id int64) bool { return w.hidden[id] || t.rows[id] != row{} }
	next, tenant := row{id: id, balance: t.rows[id].balance + amount, stamp: w.stamp + 1}, shownTenant
	if w.random.IntN(3) == 0 {
		tenant = hiddenTenant
	}
	switch draw := w.random.IntN(4); {
	case !exists(id):
		w.write("INSERT dbo.members VALUES %s", memberValues(next, tenant))
	case draw == 0:
		w.write("DELETE FROM dbo.members WHERE id = %d", id)
		w.placeMember(t, id, row{}, shownTenant)
		return
	default:
		setKey := ""
		if draw == 1 && !exists(other) {
			next.id = other
			setKey = fmt.Sprintf("id = %d, ", other)
			w.placeMember(t, id, row{}, shownTenant)
		}
		w.write("UPDATE dbo.members SET %sbalance = %d, stamp = %d, tenant = %d, remark = '%s', email = '%s', card = '%[6]s', memo = '%[6]s' WHERE id = %d",
			setKey, next.balance, next.stamp, tenant, remark(tenant), personal(next.stamp), id)
	}
	w.placeMember(t, next.id, next, tenant)
}

// placeMember gives the model only what shows through the filter. The zero row stands for none.
func (w *workload) placeMember(t *table, id int64, r row, tenant int) {
	w.hidden[id] = tenant == hiddenTenant
	if w.hidden[id] {
		r = row{}
	}
	if r != t.rows[id] {
		w.model.put(t, id, r)
	}
}

// checkMasks returns nil if these are the published values of the member with a stamp.
func checkMasks(stamp int64, email, card string, hasMemo bool) error {
	text := personal(stamp)
	mac := hmac.New(sha256.New, []byte(hashKey))
	mac.Write([]byte(text))
	hidden := len(text) - 4
	if email != fmt.Sprintf("%x", mac.Sum(nil)) || card != strings.Repeat("*", hidden)+text[hidden:] || hasMemo {
		return fmt.Errorf("the member with stamp %d has email %q and card %q, and a memo: %t", stamp, email, card, hasMemo)
	}
	return nil
}

// checkMemberImage passes an image that is absent, or holds only a key.
func checkMemberImage(image fields) error {
	if image.number("stamp") == 0 {
		return nil
	}
	return checkMasks(image.number("stamp"), image.text("email"), image.text("card"), image.get("memo") != nil)
}

func (d *destination) checkMembers(ctx context.Context) error {
	return eachRow(ctx, d.db, "SELECT stamp, email, card, memo IS NOT NULL FROM dbo.members", func(rows *sql.Rows) error {
		var (
			stamp       int64
			email, card string
			hasMemo     bool
		)
		if err := rows.Scan(&stamp, &email, &card, &hasMemo); err != nil {
			return err
		}
		return checkMasks(stamp, email, card, hasMemo)
	})
}
