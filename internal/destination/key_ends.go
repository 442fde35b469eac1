package destination

import (
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// guardKeyEnd makes a key column refuse a value with an end that it ignores and the source does not, since that row would
// replace another. SQL Server ignores trailing spaces and zero bytes. MySQL ignores only spaces, and only in some collations.
func (c *Column) guardKeyEnd(source *schema.Table) {
	if !c.isKey || !c.folds() || source.Engine != schema.MySQL {
		return
	}
	var end, name string
	switch collation := source.Columns[c.source].Collation; {
	case c.Type.Name == "varbinary":
		end, name = "\x00", "zero byte"
	case strings.Contains(collation, "_0900_"), strings.Contains(collation, "_nopad_"):
		end, name = " ", "space"
	default:
		return
	}
	others := c.check
	c.check = func(v schema.Value) string {
		if strings.HasSuffix(v.Text(), end) {
			return "ends in a " + name + ", which tells keys apart at the source and not here"
		}
		if others == nil {
			return ""
		}
		return others(v)
	}
}
