package enable

import (
	"context"
	"database/sql"
	"strings"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

const defaultUser = "lsnflow"

// allow notes rights that lsnflow needs, such as "SELECT ON [dbo].[Orders]".
func (p *preparer) allow(rights ...string) { p.rights = append(p.rights, rights...) }

func (p *preparer) allowReading(table *source.Origin) {
	p.quoted = append(p.quoted, table.Name.String())
	p.allow("SELECT ON " + sqlserver.QuoteTable(table.Name))
	if p.ReadsDefaults {
		p.allow("VIEW DEFINITION ON " + sqlserver.QuoteTable(table.Name))
	}
}

// grant gives a user the rights that were noted, and no more.
func (p *preparer) grant(user string) {
	name := mssql.Quote(user)
	p.add(step{what: "create user " + user + " if it is missing", needs: needsOwner + ", once the login exists (CREATE LOGIN)",
		sql: "IF DATABASE_PRINCIPAL_ID(" + literal(user) + ") IS NULL\n    CREATE USER " + name + " FOR LOGIN " + name + ";"})
	var grants []string
	for _, right := range p.rights {
		grants = append(grants, "GRANT "+right+" TO "+name+";")
	}
	p.add(step{what: "let " + user + " read the tables and their changes", needs: needsOwner, sql: strings.Join(grants, "\n")})
}

// grantee takes a login that asks for a script to be the one that lacks the rights, unless it owns the database.
func (p *preparer) grantee(ctx context.Context) string {
	if p.User != "" || !p.Print {
		return p.User
	}
	var user sql.NullString
	if p.db != nil {
		_, _ = p.db.Optional(ctx, "read the user's name", "SELECT USER_NAME()", nil, &user)
	}
	if name := user.String; name != "" && name != "dbo" && name != "guest" {
		return name
	}
	return defaultUser
}
