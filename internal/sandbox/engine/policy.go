package engine

import (
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// policy is a security policy with one filter predicate. It hides rows from every login, but not from capture.
type policy struct {
	id, table int
	name      syntax.Name
	column    string
	function  *syntax.CreateFunction
}

func (s *Session) createFunction(node *syntax.CreateFunction) {
	changed := s.changeSettings()
	changed.functions = withEntry(changed.functions, nameKey(node.Name), node)
}

func (s *Session) createPolicy(node *syntax.CreatePolicy) {
	changed := s.changeSettings()
	function := changed.functions[nameKey(node.Function)]
	if function == nil {
		value.Raise(33268, "Cannot find the object \"%s\" because it does not exist or you do not have permissions.", node.Function)
	}
	t := s.tx.mustFind(node.Table)
	t.mustPosition(node.Column)
	changed.policies = append(slices.Clip(changed.policies), policy{s.server.newID(), t.id, node.Name, node.Column, function})
}

func (s *Session) dropPolicy(name syntax.Name) {
	changed := s.changeSettings()
	changed.policies = slices.DeleteFunc(slices.Clone(changed.policies), func(p policy) bool { return nameKey(p.name) == nameKey(name) })
}

// filter adds the predicates of a source's table to its conditions.
func (s *scope) filter(src *source) {
	for _, p := range s.session.tx.settings().policies {
		if p.table == src.table.id {
			body := strings.ReplaceAll(p.function.Body, p.function.Parameter, quoteName(src.alias)+"."+quoteName(p.column))
			src.conditions = append(src.conditions, s.compile(&syntax.Subquery{Exists: true, Query: syntax.Parse(body)[0].(*syntax.Query)}))
		}
	}
}

func quoteName(name string) string { return "[" + strings.ReplaceAll(name, "]", "]]") + "]" }

// visiblePolicies leaves out those whose definition the login may not view, as the catalog does.
func (s *Session) visiblePolicies() []policy {
	return slices.DeleteFunc(slices.Clone(s.tx.settings().policies), func(p policy) bool { return !s.may(viewDefinition, p.name) })
}
