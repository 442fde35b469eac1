package engine

import (
	"maps"
	"slices"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// settings are all of a database's definitions but its tables.
type settings struct {
	schemas    []string // schema_id is the position plus one
	cdcEnabled bool
	aliases    []*syntax.CreateType // user_type_id is the position plus firstAliasID
	users      []user
	grants     []grant
	functions  map[string]*syntax.CreateFunction // by nameKey
	policies   []policy
	// tracking holds the options of Change Tracking, or is nil while that is off.
	tracking    *syntax.TrackingOptions
	lastTracked trackedCommit
	// These are by folded name.
	partitionFunctions map[string]*partitionFunction
	partitionSchemes   map[string]partitionScheme
}

func (tx *transaction) settings() settings {
	if tx.changed != nil {
		return *tx.changed
	}
	return tx.base.settings
}

// changeSettings returns settings that the current statement may change. Their
// slices are shared, so a change replaces a slice rather than writing into it.
func (s *Session) changeSettings() *settings {
	s.hold(s.tx.db.writer)
	changed := s.tx.settings()
	s.tx.changed = &changed
	return &changed
}

// withEntry returns a changed copy of a map that earlier states share.
func withEntry[T any](shared map[string]T, name string, entry T) map[string]T {
	changed := map[string]T{}
	maps.Copy(changed, shared)
	changed[fold(name)] = entry
	return changed
}

func (s settings) schemaID(name string) int {
	return 1 + slices.IndexFunc(s.schemas, func(schema string) bool { return fold(schema) == fold(name) })
}

func (s *Session) createSchema(name string) {
	changed := s.changeSettings()
	if changed.schemaID(name) != 0 {
		value.Raise(2714, "There is already an object named '%s' in the database.", name)
	}
	changed.schemas = append(slices.Clip(changed.schemas), name)
}

const firstAliasID = 257

// aliasID returns the user_type_id of an alias type, or zero.
func (s settings) aliasID(name syntax.Name) int {
	if at := slices.IndexFunc(s.aliases, func(a *syntax.CreateType) bool { return nameKey(a.Name) == nameKey(name) }); at >= 0 {
		return firstAliasID + at
	}
	return 0
}

func (s *Session) createType(node *syntax.CreateType) {
	changed := s.changeSettings()
	if changed.aliasID(node.Name) != 0 {
		value.Raise(219, "The type '%s' already exists, or you do not have permission to create it.", node.Name)
	}
	changed.aliases = append(slices.Clip(changed.aliases), node)
}

// resolved gives a column of an alias type its base type and nullability.
func (s settings) resolved(def syntax.ColumnDef) syntax.ColumnDef {
	if id := s.aliasID(def.Alias); id != 0 {
		alias := s.aliases[id-firstAliasID]
		def.Type, def.NotNull = alias.Base, def.NotNull || alias.NotNull && !def.Null
	} else if def.Alias.Object != "" {
		value.Raise(2715, "Cannot find data type %s.", def.Alias)
	}
	return def
}
