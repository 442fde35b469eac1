package cdc

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

var alterColumn = regexp.MustCompile(`(?i)\bALTER\s+COLUMN\b\s*(` + identifier + `)\s*(` + identifier + `)` +
	`(?:\s*\(\s*(max|\d+)\s*(?:,\s*(\d+)\s*)?\))?(?:\s*COLLATE\s+(\w+))?`)

func parseAlterations(ddl string, lsn schema.LSN) []source.Alteration {
	var alterations []source.Alteration
	for _, found := range alterColumn.FindAllStringSubmatch(withoutComments(ddl), -1) {
		// ADD and DROP change a property, such as a mask, and no value.
		if name := strings.ToLower(unquote(found[2])); name != "add" && name != "drop" {
			alterations = append(alterations,
				source.Alteration{LSN: lsn, Column: unquote(found[1]), Type: declaredType(name, found[3], found[4]), Collation: found[5]})
		}
	}
	return alterations
}

// declaredType fills in the numbers that T-SQL implies.
func declaredType(name, first, second string) schema.Type {
	const decimalDigits, timeDigits, realBits = 18, 7, 24
	size, _ := strconv.Atoi(first) // zero if it is absent, or max
	scale, _ := strconv.Atoi(second)
	switch {
	case name == "float" && first != "" && size <= realBits:
		return schema.NewType("real", 0, 0, 0)
	case first == "" && (name == "decimal" || name == "numeric"):
		return schema.NewType(name, 0, decimalDigits, 0)
	case first == "":
		return schema.NewType(name, 1, 0, timeDigits)
	case strings.EqualFold(first, "max"):
		return schema.NewType(name, schema.Unbounded, 0, 0)
	case name == "decimal" || name == "numeric":
		return schema.NewType(name, 0, size, scale)
	}
	return schema.NewType(name, size, 0, size)
}
