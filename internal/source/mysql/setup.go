package mysql

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// SetUp is what a user with any rights can learn of a server, for a script that prepares it.
type SetUp struct {
	MariaDB bool
	// User and Host name the account that has logged in.
	User, Host string
	// Unmet holds the settings that the binlog needs and lacks. Advice holds those under which a gap is likely.
	Unmet  []Setting
	Advice []fault.Finding
	// LeftOut is true if an option keeps any database out of the binlog, as far as the user can tell.
	LeftOut bool
	// GrantsHaveWildcards is true if _ and % in a database's name stand for any characters.
	GrantsHaveWildcards bool
}

// ConnectToServer is Connect for a user who may have no right in the database yet, and then sees none of its tables.
func ConnectToServer(ctx context.Context, url string) (*Database, error) {
	a, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	d, err := connectTo(ctx, a, a.database)
	if errors.Is(err, errDatabaseClosed) {
		return connectTo(ctx, a, "")
	}
	return d, err
}

// SetUp reads the server's settings.
func (d *Database) SetUp(ctx context.Context) (s SetUp, err error) {
	var account string
	if err := d.one(ctx, "read the user's name", "SELECT CURRENT_USER()", nil, &account); err != nil {
		return s, err
	}
	s.MariaDB = d.mariaDB
	s.User, s.Host = SplitAccount(account)
	err = d.withLog(ctx, func(c *logConn) error {
		v, err := c.variables(ctx)
		if err != nil {
			return err
		}
		var report fault.Report
		v.advise(&report)
		s.Unmet, s.Advice, s.GrantsHaveWildcards = v.unmet(), report.Findings, v["partial_revokes"] != "ON"
		status, err := c.status(ctx)
		s.LeftOut = err == nil && status.filtered
		return nil
	})
	return s, err
}

// SplitAccount reads NAME or NAME@HOST. The first stands for any host.
func SplitAccount(account string) (user, host string) {
	at := strings.LastIndex(account, "@")
	if at < 0 {
		return account, "%"
	}
	return account[:at], account[at+1:]
}

// Ancestors returns the tables whose changes can cascade into some, and those whose own foreign keys the user cannot see.
func (d *Database) Ancestors(ctx context.Context, tables []*source.Origin) (ancestors, unreadable []schema.TableName, err error) {
	view := new(logView)
	err = d.readForeignKeys(ctx, view, tables)
	return slices.SortedFunc(maps.Keys(view.foreignKeys), schema.TableName.Compare), view.unreadable, err
}
