package engine

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// The permissions that the stand-in checks.
const (
	selectRows         = "SELECT"
	viewDefinition     = "VIEW DEFINITION"
	viewDatabaseState  = "VIEW DATABASE STATE"
	viewServerState    = "VIEW SERVER STATE"
	viewChangeTracking = "VIEW CHANGE TRACKING"
	controlServer      = "CONTROL SERVER"
)

type login struct {
	name, password string
	sysadmin       bool
	viewsState     atomic.Bool
}

// user is a login's name in one database.
type user struct {
	name  string
	login *login
}

// grant gives a user a permission on a table, on a schema, or else on the database.
type grant struct {
	user, permission, schema string
	table                    int
}

func (s *Server) login(name string) *login {
	if l, ok := s.logins.Load(fold(name)); ok {
		return l.(*login)
	}
	return nil
}

func (s *Server) mustLogin(name string) *login {
	l := s.login(name)
	if l == nil {
		value.Raise(15007, "'%s' is not a valid login or you do not have permission.", name)
	}
	return l
}

func (s *Session) requireSysadmin(number int) {
	if !s.login.sysadmin {
		value.Raise(number, "User does not have permission to perform this action.")
	}
}

func (s *Session) changeLogin(c *syntax.Command) {
	s.requireSysadmin(15247)
	if name := c.Name.Object; c.Verb == "DROP LOGIN" {
		s.server.logins.Delete(fold(s.server.mustLogin(name).name))
	} else if _, taken := s.server.logins.LoadOrStore(fold(name), &login{name: name, password: c.Argument}); taken {
		value.Raise(15025, "The server principal '%s' already exists.", name)
	}
}

func (s settings) userID(name string) int {
	return 1 + slices.IndexFunc(s.users, func(u user) bool { return fold(u.name) == fold(name) })
}

func (s *Session) createUser(u user) {
	changed := s.changeSettings()
	if changed.userID(u.name) != 0 {
		value.Raise(15023, "User, group, or role '%s' already exists in the current database.", u.name)
	}
	changed.users = append(slices.Clip(changed.users), u)
}

func (s *Session) grant(node *syntax.Grant) {
	if node.Permission == viewServerState {
		if s.requireSysadmin(4613); s.tx.db.name != "master" {
			value.Raise(4621, "Permissions at the server scope can only be granted when the current database is master")
		}
		s.server.mustLogin(node.Principal).viewsState.Store(!node.Revoke)
		return
	}
	changed := s.changeSettings()
	g, found := grant{user: fold(node.Principal), permission: node.Permission}, true
	switch t := s.tx.find(node.On); {
	case t != nil:
		g.table = t.id
	case node.On != syntax.Name{}:
		g.schema, found = fold(node.On.Schema), node.On.Object == "" && changed.schemaID(node.On.Schema) != 0
	}
	if !found || changed.userID(node.Principal) == 0 {
		value.Raise(15151, "Cannot find '%s' or the user '%s', because it does not exist or you do not have permission.", node.On, node.Principal)
	}
	changed.grants = slices.DeleteFunc(slices.Clone(changed.grants), func(other grant) bool { return other == g })
	if !node.Revoke {
		changed.grants = append(changed.grants, g)
	}
}

// user returns the name that the session's login has in a database.
func (s *Session) user(in settings) string {
	if s.login.sysadmin {
		return "dbo"
	}
	if at := slices.IndexFunc(in.users, func(u user) bool { return u.login == s.login }); at >= 0 {
		return in.users[at].name
	}
	return "guest"
}

func (s *Session) mayEnter(db *database) bool {
	return db.name == "master" || s.user(db.state.Load().settings) != "guest"
}

func (s *Session) granted(permission, schema string, table int) bool {
	in := s.tx.settings()
	return slices.Contains(in.grants, grant{fold(s.user(in)), permission, fold(schema), table})
}

// may reports whether the session has a permission on a table, a schema or the database.
func (s *Session) may(permission string, on syntax.Name) bool {
	switch {
	case s.login.sysadmin, isTemporary(on), (permission == viewServerState || permission == viewDatabaseState) && s.login.viewsState.Load():
		return true
	case permission == viewServerState, permission == controlServer:
		return false
	}
	if t := s.tx.find(on); t != nil && (s.granted(permission, "", t.id) || s.granted(permission, t.name.Schema, 0)) {
		return true
	}
	return s.granted(permission, "", 0) || s.granted(permission, on.Schema, 0)
}

// require refuses a table without a permission on it, unless a view or a trigger reads it for its owner.
func (s *Session) require(permission string, t *table) {
	if s.nested == 0 && !s.may(permission, t.name) {
		value.Raise(229, "The %s permission was denied on the object '%s', database '%s', schema '%s'.", permission, t.name.Object, s.tx.db.name, t.name.Schema)
	}
}

// sees reports whether the catalog shows a table, which may be nil.
func (s *Session) sees(t *table) bool {
	return t != nil && (s.may(selectRows, t.name) || s.may(viewDefinition, t.name))
}

func (s *Session) hasPermission(args []value.Value) value.Value {
	name, class, permission := syntax.ParseName(args[0].S), fold(args[1].S), strings.ToUpper(args[2].S)
	if class == "object" && len(name) == 2 {
		return value.OfBool(s.tx.find(syntax.Name{Schema: name[0], Object: name[1]}) != nil && s.may(permission, syntax.Name{Schema: name[0], Object: name[1]}))
	} else if class != "database" {
		value.Raise(value.Unsupported, "The stand-in answers HAS_PERMS_BY_NAME only for the database, and for a table with its schema.")
	}
	return value.OfBool(len(name) == 1 && fold(name[0]) == fold(s.tx.db.name) && s.may(permission, syntax.Name{}))
}
