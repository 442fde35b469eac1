package enable

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/polled"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

// triggerEffects follows a line that names the tables.
var triggerEffects = []string{
	"- A statement with OUTPUT but no INTO fails with error 334. EF Core 7 and later saves that way, until its model",
	"  has HasTrigger or UseSqlOutputClause(false) for the table.",
	"- Each write also writes its keys to a log table, in the same transaction.",
	"- After a key column is renamed or widened, writes can fail until `lsnflow enable` has run again.",
	"- Bulk loads and TRUNCATE skip the trigger. The table's periodic comparison finds their changes.",
}

func (p *preparer) warnOfTriggers() {
	if len(p.triggered) > 0 {
		p.warn("A trigger on %s has these effects on the applications that write there:", strings.Join(p.triggered, ", "))
		p.Warning = append(p.Warning, triggerEffects...)
	}
	if p.opensLogs {
		p.warn("- This server runs a trigger with the writer's rights, so every user may add keys to the log, though not read it.")
	}
}

// installTrigger leaves a sound trigger alone. Any other is replaced and never just enabled, because the new object id
// is what shows the gap to a producer that was down meanwhile.
func (p *preparer) installTrigger(ctx context.Context, t *source.Table) error {
	t, err := p.keepLoggedKey(ctx, t)
	if err != nil {
		return err
	}
	want, err := p.designTrigger(ctx, t)
	if err != nil {
		return err
	}
	polled.FeedOf(t.Origin).Trigger = &polled.Trigger{Name: want.name.Name, Log: want.log}
	if err := p.checkPolled(ctx, t); err != nil {
		return err
	}
	found, err := p.inspectTrigger(ctx, t, want)
	if err != nil {
		return err
	}
	if found.keepsLog {
		want.log.Name = found.log.Name
	}
	p.allow("SELECT ON "+sqlserver.QuoteTable(want.log.Name), "DELETE ON "+sqlserver.QuoteTable(want.log.Name))
	defect := cmp.Or(found.triggerDefect(want), found.logDefect)
	if defect == "" {
		p.note("%s has its trigger already, %s", t.Name, want.name.Name)
		return nil
	}
	p.triggered = append(p.triggered, t.Name.String())
	p.opensLogs = !want.versioned
	p.installed.triggers = append(p.installed.triggers, installedTrigger{tableID: t.Origin.ID, name: want.name.Name, madeAs: want.name.Name})
	for _, c := range want.key {
		p.quoted = append(p.quoted, c.Name)
	}
	p.add(p.triggerStep(want, found, defect))
	return nil
}

// keepLoggedKey reads the columns of the table's log, and prefers their key if that is still unique. The producer
// likewise keeps a published key after the table has got a better one.
func (p *preparer) keepLoggedKey(ctx context.Context, t *source.Table) (*source.Table, error) {
	log := p.installed.findLog(logOf(p.installed.triggerName(t.Origin)))
	if log == nil {
		return t, nil
	}
	if err := p.db.ReaderOf(log).ReadColumns(ctx); err != nil || polled.LogsKey(log, t) {
		return t, err
	}
	for _, key := range t.Origin.Keys() {
		published := *t.Table
		published.Key = nil
		for _, id := range key {
			published.Key = append(published.Key, slices.Index(t.IDs, id))
		}
		if slices.Contains(published.Key, -1) {
			continue
		}
		kept, err := source.NewSelection(p.Rules).Choose(p.database, t.Origin, t.Recording, &published)
		if err == nil && polled.LogsKey(log, kept) {
			return kept, nil
		}
	}
	return t, nil
}

func (p *preparer) triggerStep(want triggerDesign, found foundTrigger, defect string) step {
	create := step{what: fmt.Sprintf("create trigger %s on %s", want.name.Name, want.table), needs: needsOwner, sql: want.install(found)}
	if len(found.triggers) == 0 && found.log == nil {
		create.what += ", with its log " + want.log.Name.String()
		return create
	}
	create.what += " again, as " + defect
	resync := fmt.Sprintf("writes to %[1]s may have gone unlogged; if it was published, run `lsnflow resync %[1]s`", want.table)
	if p.Print && found.lacksOnlyLog(want) {
		create.what = fmt.Sprintf("create trigger %s on %s again, if its log is missing and not just hidden", want.name.Name, want.table)
		resync = "if it was missing, " + resync
	}
	create.then = []string{resync}
	if !found.keepsLog && p.User == "" && !p.Print {
		create.then = append(create.then, fmt.Sprintf("the log is new, so grant the rights on it again: `lsnflow enable %s --user LOGIN`", want.table))
	}
	return create
}

func (p *preparer) designTrigger(ctx context.Context, t *source.Table) (triggerDesign, error) {
	name := p.installed.triggerName(t.Origin)
	design := triggerDesign{table: t.Origin.Name, name: beside(t.Origin, name), log: &source.Origin{Name: beside(t.Origin, logOf(name))}}
	// Only a server that can tell which rowversions are committed can have its log read by them.
	var active []byte
	versioned, err := p.db.Optional(ctx, "read the lowest open rowversion", "SELECT MIN_ACTIVE_ROWVERSION()", nil, &active)
	if err != nil {
		return design, err
	}
	design.versioned = versioned
	for _, index := range slices.Sorted(slices.Values(t.Key)) {
		column := t.Columns[index]
		if slices.Contains([]string{"rowversion", "text", "ntext", "image"}, column.Type.Name) {
			return design, fault.New(fault.Key, "key column %s.%s is a %s, which a trigger cannot log", t.Name, column.Name, column.Type).
				Fix("name other columns as the table's `key`, or give it another capture")
		}
		design.key = append(design.key, source.Column{Column: column})
	}
	design.log.Columns = slices.Concat(design.ownColumns(), design.key)
	return design, nil
}

// foundTrigger is what a table has of a triggerDesign.
type foundTrigger struct {
	triggers []installedTrigger
	// log is nil if it is gone or hidden. logDefect is empty if it serves as it is.
	log       *source.Origin
	logDefect string
	// keepsLog is true for a log that is mended in place, so that the grants on it last.
	keepsLog, logFitsKey bool
}

func (p *preparer) inspectTrigger(ctx context.Context, t *source.Table, want triggerDesign) (found foundTrigger, err error) {
	found.triggers = p.installed.triggersOn(t.Origin)
	found.log = p.installed.findLog(want.log.Name.Name)
	owner, schemaOwner, err := p.readOwners(ctx, t.Origin)
	if err != nil {
		return found, err
	}
	found.logDefect = "its log is missing"
	if found.log != nil {
		if err := p.inspectLog(ctx, t, want, owner, &found); err != nil {
			return found, err
		}
	}
	if !found.keepsLog && owner != schemaOwner {
		return found, fault.New(fault.NotCaptured, "%s has another owner than its schema, so its writers would be refused at the trigger's log", t.Name).
			Fix("run ALTER AUTHORIZATION ON %s TO SCHEMA OWNER, which drops the grants on it; or give it another capture", sqlserver.QuoteTable(t.Name))
	}
	return found, nil
}

func (p *preparer) inspectLog(ctx context.Context, t *source.Table, want triggerDesign, tableOwner int64, found *foundTrigger) error {
	log := found.log
	owner, _, err := p.readOwners(ctx, log)
	if err != nil {
		return err
	}
	// Babelfish gives a datetime2 one digit less than was asked for.
	lacks := func(own source.Column) bool {
		return !slices.ContainsFunc(log.Columns, func(c source.Column) bool { return c.Name == own.Name && c.Type.Name == own.Type.Name })
	}
	if owner != tableOwner || slices.ContainsFunc(want.ownColumns(), lacks) {
		found.logDefect = "its log has another owner than the table, or was altered"
		return nil
	}
	found.keepsLog = true
	if found.logFitsKey = polled.LogsKey(log, t); !found.logFitsKey {
		found.logDefect = "its log no longer fits the key"
		return nil
	}
	var hasEntry bool
	known, err := p.db.Optional(ctx, "look into "+log.Name.String(),
		"SELECT CASE WHEN EXISTS (SELECT 1 FROM "+sqlserver.QuoteTable(log.Name)+") THEN 1 ELSE 0 END", nil, &hasEntry)
	found.logDefect = ""
	if known && !hasEntry {
		found.logDefect = "its log was emptied"
	}
	return err
}

// readOwners returns the ids of a table's owner and of its schema's. A writer needs no right on a log with the table's owner.
func (p *preparer) readOwners(ctx context.Context, table *source.Origin) (owner, schemaOwner int64, err error) {
	var own sql.NullInt64
	err = p.db.One(ctx, "read the owner of "+table.Name.String(), "SELECT t.principal_id, s.principal_id FROM sys.tables t"+
		" JOIN sys.schemas s ON s.schema_id = t.schema_id WHERE t.object_id = @p1", []any{table.ID}, &own, &schemaOwner)
	return cmp.Or(own.Int64, schemaOwner), schemaOwner, err
}

func (f foundTrigger) lacksOnlyLog(want triggerDesign) bool {
	return f.log == nil && f.triggerDefect(want) == ""
}

// triggerDefect is empty if the trigger itself is as designed.
func (f foundTrigger) triggerDefect(want triggerDesign) string {
	if len(f.triggers) == 0 {
		return "it was dropped"
	}
	switch g := f.triggers[0]; {
	case g.disabled:
		return "it was disabled"
	case len(f.triggers) > 1 || g.name != g.madeAs:
		return "it was renamed or copied"
	case f.logFitsKey && g.definition != "" && !strings.HasSuffix(plain(g.definition), plain(want.body())):
		return "it was altered"
	}
	return ""
}

// plain evens out what an editor or a server may change in a definition.
func plain(sql string) string { return strings.ToLower(strings.Join(strings.Fields(sql), " ")) }
