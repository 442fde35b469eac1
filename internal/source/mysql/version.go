package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// identify reads the database's name as the server spells it.
func (d *Database) identify(ctx context.Context) error {
	var text string
	if err := d.one(ctx, "read the server's version", "SELECT VERSION(), COALESCE(DATABASE(), ?)", []any{d.address.database}, &text, &d.name); err != nil {
		return err
	}
	d.mariaDB, d.version = strings.Contains(text, "MariaDB"), parseVersion(text)
	return checkVersion(text, d.mariaDB)
}

type version struct{ major, minor int }

// parseVersion takes what cannot be read as older than any.
func parseVersion(text string) (v version) {
	_, _ = fmt.Sscanf(text, "%d.%d", &v.major, &v.minor)
	return v
}

func (v version) atLeast(major, minor int) bool {
	return v.major > major || v.major == major && v.minor >= minor
}

func checkVersion(text string, mariaDB bool) error {
	if v := parseVersion(text); !mariaDB && v.atLeast(8, 0) || v.atLeast(10, 5) {
		return nil
	}
	return fault.Settings("%s names a server of version %s", setting, text).Fix("use MySQL 8.0 or MariaDB 10.5, or a later one")
}
