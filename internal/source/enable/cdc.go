package enable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/cdc"
	"github.com/lsnflow/lsnflow/schema"
)

const (
	// longestStem leaves room for a version in the 100 characters of a capture instance's name.
	longestStem = 94
	// historyWait outlasts two scans of an idle capture job, also on Azure SQL Database.
	historyWait = 45 * time.Second
)

// prepareCDC adds what the tables that are read from the log need. Without any, it leaves CDC alone.
func (p *preparer) prepareCDC(ctx context.Context, tables []*source.Origin) error {
	if len(tables) == 0 {
		return nil
	}
	if p.db == nil || !p.db.HasCDC {
		if err := p.checkEdition(ctx); err != nil {
			return err
		}
		p.enableDatabase()
	}
	described, err := p.readInstances(ctx)
	if err := p.doWithout(err); err != nil {
		return err
	}
	p.allow("SELECT ON SCHEMA::cdc", "VIEW DATABASE STATE")
	var problems []error
	for _, table := range tables {
		p.allowReading(table)
		problems = append(problems, p.forTable(table, func() error { return p.capture(ctx, cmp.Or(described[table.ID], table)) }))
	}
	p.noteRisks(ctx)
	return errors.Join(problems...)
}

// checkEdition refuses the editions that are known to lack CDC, before anything is written.
func (p *preparer) checkEdition(ctx context.Context) error {
	if p.db == nil {
		return nil
	}
	var edition string
	_, err := p.db.Optional(ctx, "read the edition", "SELECT CAST(SERVERPROPERTY('Edition') AS nvarchar(128))", nil, &edition)
	if strings.HasPrefix(edition, "Express") || strings.HasPrefix(edition, "Web") {
		return fault.New(fault.NotCaptured, "the server is the %s, which has no CDC", edition).Fix("%s", source.WithoutCDC)
	}
	return err
}

// readInstances returns the tables with their capture instances, by id, and notes the names that are taken.
func (p *preparer) readInstances(ctx context.Context) (map[int64]*source.Origin, error) {
	if p.db == nil {
		return nil, nil
	}
	p.method = cdc.New(p.db, nil)
	catalog, err := p.method.Source().CatalogOrNames(ctx)
	for _, hidden := range catalog.Hidden {
		p.taken[strings.ToLower(hidden.Name)] = true
	}
	for _, table := range catalog.Tables {
		for _, instance := range cdc.Instances(table) {
			p.taken[strings.ToLower(instance.Name)] = true
		}
	}
	return catalog.ByID(), err
}

func (p *preparer) capture(ctx context.Context, table *source.Origin) error {
	if table.Feed == nil {
		p.addFirstInstance(instance{table: table.Name, name: p.freeName(table.Name, 1), role: p.Role, filegroup: p.Filegroup})
		return p.checkInstance(ctx, table, nil)
	}
	oldest, newest := cdc.Instances(table)[0], newestOf(table)
	coverage, err := p.coverage(ctx, table, newest)
	if err != nil {
		return err
	}
	if !table.Tracked {
		return p.replaceInstances(ctx, table, coverage)
	}
	hasTwo := oldest != newest
	dropLater := fmt.Sprintf("once the producer has moved to it, run `lsnflow enable --drop-old %s`", table.Name)
	switch {
	case hasTwo && p.DropOld != nil:
		if err := p.DropOld.checkLeft(table.Name, oldest, newest); err != nil {
			return err
		}
		p.dropInstance(table.Name, oldest.Name)
	case hasTwo && len(coverage.Missing) > 0:
		return fault.New(fault.NotCaptured, "%s needs a capture instance for %s, and SQL Server allows only the two that it has",
			table.Name, strings.Join(coverage.Missing, ", ")).Fix("the newer is %s: %s", newest.Name, dropLater)
	case hasTwo:
		p.note("%s has a second capture instance, %s; %s", table.Name, newest.Name, dropLater)
	case len(coverage.Missing) == 0:
		p.note("%s is captured already, by %s", table.Name, newest.Name)
	}
	if len(coverage.Missing) == 0 {
		p.large = append(p.large, cdc.LargeColumns(table, newest)...)
		return nil
	}
	name, err := p.addNextInstance(ctx, table, coverage, "for "+strings.Join(coverage.Missing, ", "))
	p.note("%s takes over from %s; %s", name, newest.Name, dropLater)
	return err
}

// coverage adds only the columns that are newer than the instance, or that the user names.
func (p *preparer) coverage(ctx context.Context, table *source.Origin, newest *cdc.Instance) (cdc.Coverage, error) {
	var adding []string
	for _, column := range p.Columns {
		if slices.ContainsFunc(table.Columns, func(c source.Column) bool { return strings.EqualFold(c.Name, column) }) {
			p.found[strings.ToLower(column)] = true
			adding = append(adding, column)
		}
	}
	add := func(column string) bool { return source.HasName(adding, column) }
	coverage := cdc.Cover(p.Rules, table, newest, add)
	if len(coverage.LeftOut) == 0 {
		return coverage, nil
	}
	if err := p.awaitHistory(ctx); err != nil {
		return coverage, err
	}
	added, err := p.method.NewColumns(ctx, table, newest)
	adding = append(adding, added...)
	coverage = cdc.Cover(p.Rules, table, newest, add)
	if len(coverage.LeftOut) > 0 {
		p.note("%s of %s stays uncaptured, as %s may have left it out on purpose; to capture a column, add --column NAME",
			strings.Join(coverage.LeftOut, ", "), table.Name, newest.Name)
	}
	return coverage, err
}

// awaitHistory lets capture reach an ALTER TABLE that has just been run.
func (p *preparer) awaitHistory(ctx context.Context) error {
	if p.awaited {
		return nil
	}
	p.awaited = true
	_, passed, err := p.method.Await(ctx, historyWait, func() {})
	if err == nil && !passed {
		p.note("capture is not known to have reached the present, so a column that was just added may not count as new yet")
	}
	return err
}

// addNextInstance adds an instance in the place and with the role of the table's newest, and returns its name.
func (p *preparer) addNextInstance(ctx context.Context, table *source.Origin, coverage cdc.Coverage, why string) (string, error) {
	if err := p.checkInstance(ctx, table, coverage.Wanted); err != nil {
		return "", err
	}
	newest := newestOf(table)
	role, filegroup, err := p.method.Placement(ctx, newest)
	next := instance{
		table: table.Name, name: p.freeName(table.Name, version(newest.Name)+1), columns: coverage.Wanted,
		role: cmp.Or(p.Role, role), filegroup: cmp.Or(p.Filegroup, filegroup),
	}
	p.addSecondInstance(next, why)
	return next.name, err
}

// replaceInstances mends a table whose enabling broke off. A new instance has the table tracked again. The old ones have
// missed changes, so they go, which shows every reader a gap.
func (p *preparer) replaceInstances(ctx context.Context, table *source.Origin, coverage cdc.Coverage) error {
	oldest, newest := cdc.Instances(table)[0], newestOf(table)
	if oldest != newest {
		p.dropInstance(table.Name, oldest.Name)
	}
	name, err := p.addNextInstance(ctx, table, coverage, "as the table is not tracked")
	p.dropInstance(table.Name, newest.Name)
	p.note("%s replaces %s, which captured nothing; if %s was published, run `lsnflow resync %[3]s`", name, newest.Name, table.Name)
	return err
}

// instanceName returns the server's default name for version 1, and otherwise adds the version.
func instanceName(table schema.TableName, version int) string {
	stem := []rune(table.Schema + "_" + table.Name)
	name := strings.TrimSpace(string(stem[:min(len(stem), longestStem)]))
	if version > 1 {
		name += "_v" + strconv.Itoa(version)
	}
	return name
}

func (p *preparer) freeName(table schema.TableName, version int) string {
	for ; ; version++ {
		name := instanceName(table, version)
		if folded := strings.ToLower(name); !p.taken[folded] {
			p.taken[folded] = true
			return name
		}
	}
}

func version(name string) int {
	at := strings.LastIndex(name, "_v")
	if at < 0 {
		return 1
	}
	number, err := strconv.ParseUint(name[at+2:], 10, 10)
	if err != nil {
		return 1
	}
	return max(int(number), 1)
}

func newestOf(table *source.Origin) *cdc.Instance {
	instances := cdc.Instances(table)
	return instances[len(instances)-1]
}
