package mysql

import (
	"regexp"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// copyName matches what gh-ost and pt-online-schema-change call their tables, around the name of the one that they alter.
var copyName = regexp.MustCompile(`^_+(.+?)(?:_\d{14})?_(?:gho|ghc|del|new|old)$`)

// isCopy reports whether an online schema change has made a table for another of some.
func isCopy(name string, exists func(string) bool) bool {
	found := copyName.FindStringSubmatch(name)
	return found != nil && exists(found[1])
}

func notLogged(table schema.TableName) error {
	return fault.New(fault.NotCaptured, "%s is named like the copy that an online schema change makes of a table, so its changes are not read", table).
		Fix("rename it, or give it `capture: column` or `capture: compare`")
}
