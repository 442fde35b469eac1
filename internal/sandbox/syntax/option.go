package syntax

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// These options change no row and no result, so they are read and dropped. A setting that would is left out, and refused.
var (
	storageOptions = []string{
		"PAD_INDEX|STATISTICS_NORECOMPUTE|STATISTICS_INCREMENTAL|SORT_IN_TEMPDB|ONLINE|ALLOW_ROW_LOCKS|ALLOW_PAGE_LOCKS = ON|OFF",
		"OPTIMIZE_FOR_SEQUENTIAL_KEY|XML_COMPRESSION = ON|OFF", "IGNORE_DUP_KEY|DROP_EXISTING|LEDGER = OFF",
		"FILLFACTOR|MAXDOP = #", "DATA_COMPRESSION = NONE|ROW|PAGE",
	}
	// Every driver overrides the database's ANSI defaults at login.
	databaseOptions = []string{
		"ANSI_NULL_DEFAULT|ANSI_NULLS|ANSI_PADDING|ANSI_WARNINGS|ARITHABORT|CONCAT_NULL_YIELDS_NULL|QUOTED_IDENTIFIER ON|OFF",
		"AUTO_CLOSE|AUTO_SHRINK|AUTO_CREATE_STATISTICS|AUTO_UPDATE_STATISTICS|AUTO_UPDATE_STATISTICS_ASYNC|CURSOR_CLOSE_ON_COMMIT ON|OFF",
		"DATE_CORRELATION_OPTIMIZATION|TRUSTWORTHY|DB_CHAINING|HONOR_BROKER_PRIORITY|ENCRYPTION ON|OFF",
		"ALLOW_SNAPSHOT_ISOLATION|READ_COMMITTED_SNAPSHOT ON|OFF", "RECURSIVE_TRIGGERS|NUMERIC_ROUNDABORT OFF",
		"ACCELERATED_DATABASE_RECOVERY|OPTIMIZED_LOCKING|QUERY_STORE = ON|OFF", "QUERY_STORE|FILESTREAM ...",
		"CURSOR_DEFAULT GLOBAL|LOCAL", "PARAMETERIZATION SIMPLE|FORCED", "RECOVERY FULL|SIMPLE|BULK_LOGGED",
		"PAGE_VERIFY CHECKSUM|TORN_PAGE_DETECTION|NONE", "DELAYED_DURABILITY = DISABLED|ALLOWED|FORCED",
		"TARGET_RECOVERY_TIME = # SECONDS|MINUTES", "COMPATIBILITY_LEVEL = #", "DISABLE_BROKER|ENABLE_BROKER|MULTI_USER|READ_WRITE|ONLINE",
	}
	creationOptions = []string{
		"CONTAINMENT = NONE", "ON PRIMARY ...", "ON|, ...", "LOG ON ...", ", FILEGROUP name ...", ", FILEGROUP name DEFAULT ...", "...",
		"COLLATE " + strings.ToUpper(value.DefaultCollation.Name), "WITH|, LEDGER = OFF",
		"WITH|, CATALOG_COLLATION = DATABASE_DEFAULT|" + strings.ToUpper(value.DefaultCollation.Name),
	}
)

// match consumes the first of the patterns that is wholly there. Spaces part a pattern's tokens, and | their alternatives.
// Besides keywords there are name, # for a number, @ for a variable, and ... for anything in parentheses.
func (p *parser) match(patterns ...string) bool {
	before := *p
	for _, pattern := range patterns {
		if !slices.ContainsFunc(strings.Fields(pattern), p.lacks) {
			return true
		}
		*p = before
	}
	return false
}

// lacks consumes one part of a pattern, and reports whether something else was there.
func (p *parser) lacks(part string) bool {
	if part == "..." && p.accept("(") {
		for !p.accept(")") {
			if p.token.kind == endToken || p.lacks(part) && p.token.kind == endToken {
				return true
			}
		}
		return false
	}
	class := map[tokenKind]string{numberToken: "#", variableToken: "@"}[p.token.kind]
	if p.atIdentifier() {
		class = "name"
	}
	alternatives, t := strings.Split(part, "|"), p.next()
	return !slices.Contains(alternatives, t.keyword) && !slices.Contains(alternatives, class)
}

// option consumes one option. If it is not among the harmless ones, it returns its words.
func (p *parser) option(harmless []string) string {
	start := p.token.start
	if p.match(harmless...) {
		return ""
	}
	if !p.match("name = name|#|ON|OFF", "name ON|OFF", "name") {
		p.fail()
	}
	return p.words(start)
}

// storage parses the options and the place of a table or an index.
func (p *parser) storage() Placement {
	options := func() {
		if !p.match("WITH FILLFACTOR = #") && p.accept("WITH") {
			for _, option := range parenthesized(p, func() string { return p.option(storageOptions) }) {
				if option != "" {
					value.Refuse("the option %s", option)
				}
			}
		}
	}
	options()
	on := p.placement()
	p.match("TEXTIMAGE_ON name")
	options()
	return on
}

func (p *parser) createDatabase() Statement {
	s := &Command{Verb: "CREATE DATABASE", Name: Name{Object: p.identifier()}}
	for more := true; more; {
		more = p.match(creationOptions...)
	}
	if start := p.token.start; p.match("COLLATE|WITH|FOR|CONTAINS name", "AS SNAPSHOT", "CONTAINMENT = name", ", FILEGROUP name CONTAINS name") {
		value.Refuse("CREATE DATABASE ... %s", strings.TrimPrefix(p.words(start), ", "))
	}
	return s
}

// alterDatabase leaves a refusal to the engine, since scripts take a database offline in a branch that does not run.
func (p *parser) alterDatabase() Statement {
	if p.match("SCOPED CONFIGURATION SET name = name|#|ON|OFF", "SCOPED CONFIGURATION FOR SECONDARY SET name = name|#|ON|OFF|PRIMARY") {
		return &Block{}
	}
	s := &AlterDatabase{}
	if !p.accept("CURRENT") {
		s.Database = p.identifier()
	}
	if start := p.token.start; p.match("ADD|MODIFY|REMOVE|COLLATE name|FILE") {
		value.Refuse("ALTER DATABASE %s", p.words(start))
	}
	if p.expect("SET"); p.accept("CHANGE_TRACKING") {
		s.Tracking = p.trackingOptions()
	} else {
		s.Lacking = p.option(databaseOptions)
	}
	p.match("WITH NO_WAIT", "WITH ROLLBACK IMMEDIATE")
	return s
}
