package mysql

import (
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// condition is a piece of a WHERE clause, with its arguments.
type condition struct {
	sql  string
	args []any
}

var always = condition{sql: "TRUE"}

func join(operator string, conditions []condition) (joined condition) {
	texts := make([]string, len(conditions))
	for i, c := range conditions {
		texts[i] = c.sql
		joined.args = append(joined.args, c.args...)
	}
	joined.sql = "(" + strings.Join(texts, " "+operator+" ") + ")"
	return joined
}

// compared returns the condition that a part of the key stands in some relation to a present value.
func compared(t *source.Table, part int, operator string, value schema.Value) condition {
	column, declared := t.Columns[t.Key[part]], declarationOf(t, t.Key[part])
	expression, argument := declared.operand(column, value)
	if declared.hasMembers() && operator == "=" && value.Text() != "" {
		// A label still finds its row once the members have moved.
		expression, argument = declared.textOperand(value)
	}
	return condition{keyRef(t, part) + " " + operator + " " + expression, []any{argument}}
}

func equals(t *source.Table, part int, value schema.Value) condition {
	if value.IsNull() {
		return condition{sql: keyRef(t, part) + " IS NULL"}
	}
	return compared(t, part, "=", value)
}

func hasOneOf(t *source.Table, keys []schema.Row) condition {
	branches := make([]condition, len(keys))
	for i, key := range keys {
		terms := make([]condition, len(key))
		for part, value := range key {
			terms[part] = equals(t, part, value)
		}
		branches[i] = join("AND", terms)
	}
	return join("OR", branches)
}

// keyRef names the table too, since ORDER BY would otherwise prefer what is selected under that name.
func keyRef(t *source.Table, part int) string { return "t." + Quote(t.Columns[t.Key[part]].Name) }
