package statement

import (
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// ForeignKeys returns those that have an action, given what SHOW CREATE TABLE says of their child.
func ForeignKeys(child schema.TableName, definition string) (keys []*source.ForeignKey) {
	t := tokenize(definition, true)
	t.seek("(")
	for _, item := range t.list() {
		if !item.seek("FOREIGN", "KEY") {
			continue
		}
		key := &source.ForeignKey{Child: child, Columns: item.names()}
		item.take("REFERENCES")
		key.Parent = item.table(child.Schema)
		key.Referenced = item.names()
		key.OnDelete, key.OnUpdate = item.action("DELETE"), item.action("UPDATE")
		if key.OnDelete != source.NoAction || key.OnUpdate != source.NoAction {
			keys = append(keys, key)
		}
	}
	return keys
}

func (t tokens) action(on string) source.Action {
	switch {
	case !t.seek("ON", on):
		return source.NoAction
	case t.take("CASCADE"):
		return source.Follow
	case t.take("SET"):
		return source.Reset
	}
	return source.NoAction
}

// IsVersioned reports whether SHOW CREATE TABLE gives a table system versioning.
func IsVersioned(definition string) bool {
	return tokenize(definition, true).has("WITH", "SYSTEM", "VERSIONING")
}
