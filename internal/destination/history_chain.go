package destination

import (
	"fmt"
	"slices"
	"strings"
)

// These statements leave each key of a history a chain of staged rows: its latest version, and then one row for each
// state that the source has since had.

// Rows that are staged from the table count up from these, so that they come before the events.
const (
	latestSeqs    = -2_000_000_000
	takenBackSeqs = -1_000_000_000
)

// firstStaged returns, for each key, its first staged row that meets a condition, and the number of its latest version.
func (t *Table) firstStaged(condition string) string {
	keys := list(t.key, stagedName)
	return fmt.Sprintf(`(SELECT %[1]s, lsn, moment, since, (SELECT MAX(h."_version") FROM %[2]s h WHERE %[3]s) AS latest
		FROM (SELECT %[1]s, lsn, moment, since, ROW_NUMBER() OVER (%[4]s) AS n FROM %[5]s WHERE %[6]s) f WHERE n = 1)`,
		keys, t.target, t.sameKey("f", "h"), t.byKey(), t.staging.Name, condition)
}

// skipApplied drops the events that the table has had before a rebuild. The last of each key mends its open version.
func (t *Table) skipApplied() []string {
	if !t.pending.replays {
		return nil
	}
	latest := fmt.Sprintf(`%s AND t."_version" = (SELECT MAX(h."_version") FROM %s h WHERE %s)`, t.sameKey("s", "t"), t.target, t.sameKey("s", "h"))
	return []string{
		t.overwriteAgain(latest+` AND t."_seq" = s.place`, reopening()),
		t.unstage(fmt.Sprintf(`SELECT s.seq FROM %s s JOIN %s t ON %s WHERE s.place <= t."_seq"`, t.staging.Name, t.target, latest)),
	}
}

func reopening() (assignments []string) {
	for _, c := range endColumns {
		assignments = append(assignments, Quote(c.name)+" = NULL")
	}
	return assignments
}

// cutCommits returns the SQL set of the staged source commits of which the table may have a part, or "" if there is none.
// A partition's changes come in order, so only its first can be of one.
func (t *Table) cutCommits() string {
	if t.wholeCommits || len(t.pending.firstChanges) == 0 {
		return ""
	}
	return "(" + list(t.pending.firstChanges, func(first firstChange) string { return lsnLiteral(first.lsn) }) + ")"
}

// takeBack stages again the starts and ends of versions that a staged change may replace: those of its own source commit,
// which an earlier batch has cut in two, and those of reads that it may be older than.
func (t *Table) takeBack() []string {
	p, replacing := &t.pending, fmt.Sprintf("kind = %d AND seq > 0", kindChange)
	switch cut := t.cutCommits(); {
	case p.priors:
	case cut == "":
		return nil
	case !p.replays:
		replacing += " AND lsn IN " + cut
	}
	// The times tell the commit from one that has got the same LSN after a restore.
	const replaced = `(t."_%[1]s_read" IS NULL AND t."_%[1]s_lsn" = %[2]s AND t."_valid_%[1]s" >= s.moment OR t."_%[1]s_read" >= s.since)`
	lsn := t.db.controlColumn("lsn", lsnType).Storage.Match.Of("s.lsn")
	starts, ends := fmt.Sprintf(replaced, "from", lsn), fmt.Sprintf(replaced, "to", lsn)
	changes := t.firstStaged(replacing)
	on := t.sameKey("s", "t") + textIf(!p.priors, ` AND t."_version" >= s.latest - 1`)
	join := func(condition string) Join {
		return Join{Table: t.target, Other: changes, On: on + " AND " + condition, RowID: t.existing.RowID}
	}
	read := eitherEnd(`t."_from_read"`, `t."_to_read"`)
	origin := fmt.Sprintf(`CASE WHEN %[1]s IS NULL THEN %[2]d ELSE %[3]d END, COALESCE(%[1]s, t."_seq"), NULL`, read, kindChange, kindRead)
	return []string{
		t.stageStored(takenBackSeqs, origin, changes+" s JOIN "+t.target+" t ON "+on, starts, ends),
		t.db.dialect.Delete(join(starts)),
		t.db.dialect.Update(join(ends), strings.Join(reopening(), ", ")),
	}
}

// stageLatest stages each key's latest version, and its end if it has one.
func (t *Table) stageLatest() string {
	latest := t.firstStaged("1 = 1") + " s JOIN " + t.target + " t ON " + t.sameKey("s", "t") + ` AND t."_version" = s.latest`
	return t.stageStored(latestSeqs, fmt.Sprintf(`%d, t."_seq", t."_version"`, kindStored), latest, "1 = 1", "NOT t."+isOpen)
}

// stageStored stages the starts of versions t as writes, and their ends as deletes, each if it meets its condition. origin
// gives their kind, place and ordinal.
func (t *Table) stageStored(firstSeq int, origin, versions, starts, ends string) string {
	values := list(t.columns, func(c Column) string { return c.Storage.Read.Of("t." + targetName(c)) })
	return fmt.Sprintf(`INSERT INTO %[1]s (%[2]s, seq, op, lsn, moment, kind, place, ordinal)
		SELECT %[3]s, %[4]d + ROW_NUMBER() OVER (ORDER BY t."_version", e.op), e.op, %[5]s, %[6]s, %[7]s
		FROM %[8]s JOIN (SELECT %[9]d AS op UNION ALL SELECT %[10]d) e ON e.op = %[9]d AND %[11]s OR e.op = %[10]d AND %[12]s`,
		t.staging.Name, list(t.columns, stagedName), values, firstSeq,
		eitherEnd(`t."_from_lsn"`, `t."_to_lsn"`), eitherEnd(`t."_valid_from"`, `t."_valid_to"`), origin, versions, opWrite, opDelete, starts, ends)
}

// eitherEnd chooses, within stageStored, between what a version's start and its end have.
func eitherEnd(start, end string) string {
	return fmt.Sprintf("CASE WHEN e.op = %d THEN %s ELSE %s END", opWrite, start, end)
}

// replaceEarlyReads undoes a load's lead on the stream. A late change tells what the row was when the stream stood at the
// reads just before it, so its prior takes their place. The other priors say nothing new.
func (t *Table) replaceEarlyReads() []string {
	if !t.pending.priors {
		return nil
	}
	reads := fmt.Sprintf(`(SELECT seq, kind, lsn, moment, place, MIN(CASE WHEN kind <> %[1]d THEN seq END) OVER (%[2]s) AS follower FROM %[3]s) r
		JOIN %[3]s p ON p.seq = r.follower WHERE r.kind = %[1]d AND p.kind = %[4]d AND r.place >= p.since`,
		kindRead, t.byKey()+" DESC"+soFar, t.staging.Name, kindPrior)
	earliest := "(SELECT r.follower, MIN(r.lsn) AS lsn, MIN(r.moment) AS moment FROM " + reads + " GROUP BY r.follower)"
	return []string{
		t.db.dialect.Update(Join{Table: t.staging.Name, Other: earliest, On: "t.seq = s.follower"},
			"lsn = s.lsn, moment = CASE WHEN s.moment < t.moment THEN s.moment ELSE t.moment END"),
		t.unstage("SELECT r.seq FROM " + reads),
		fmt.Sprintf("DELETE FROM %s WHERE kind = %d AND lsn IS NULL", t.staging.Name, kindPrior),
	}
}

// dropStrayDeletes spares a row whose key is 'A' from a delete of 'a', where the table takes them as equal.
func (t *Table) dropStrayDeletes() string {
	if !slices.ContainsFunc(t.key, Column.folds) {
		return ""
	}
	return t.unstage(fmt.Sprintf(`SELECT s.seq FROM (SELECT %[1]s, seq, op, kind, MAX(CASE WHEN op = %[2]d THEN seq END) OVER (%[3]s) AS written FROM %[4]s) s
		JOIN %[4]s t ON t.seq = s.written WHERE s.op = %[5]d AND s.kind NOT IN (%[6]d, %[7]d) AND NOT (%[8]s)`,
		list(t.key, stagedName), opWrite, t.byKey()+soFar, t.staging.Name, opDelete, kindPrior, kindStored, t.sameStagedKey()))
}

// dropUncommitted leaves a key's last change in each source commit.
func (t *Table) dropUncommitted() string {
	return t.unstage(fmt.Sprintf(`SELECT seq FROM (SELECT seq, kind, lsn, moment,
			LEAD(CASE WHEN kind = %[1]d THEN lsn END) OVER (%[2]s) AS next_lsn, LEAD(moment) OVER (%[2]s) AS next_moment FROM %[3]s) w
		WHERE kind = %[1]d AND lsn = next_lsn AND moment >= next_moment`, kindChange, t.byKey(), t.staging.Name))
}
