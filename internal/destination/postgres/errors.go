package postgres

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
)

func (d *dialect) Explain(err error) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return err
	case d.pooled && lostSession(failure):
		return errSharedSession
	case hasClass(failure, "55P03"):
		return fault.New(fault.Unavailable, "%w: %w", destination.ErrLocked, err).Fix("end its transaction")
	// Bad data, a broken constraint, a trigger's exception, or an index entry that is too large. Messages of these
	// classes can quote values.
	case hasClass(failure, "22", "23", "P0", "54000"):
		return &destination.Refusal{Reason: refusalReason(failure), Conflict: hasClass(failure, "23503", "23505")}
	case hasClass(failure, "42501"):
		return fault.New(fault.DestinationRights, "%s", failure.Message).Fix("grant that right to the user in LSNFLOW_DEST_URL")
	// Other sessions share the lock table, so this may pass by itself.
	case strings.Contains(failure.Hint, "max_locks_per_transaction"):
		return fault.New(fault.Unavailable, "%w", err).Fix("a commit locks every table that it changes, so raise max_locks_per_transaction")
	case hasClass(failure, "54011"):
		return fault.New(fault.DestinationTable, "%s", failure.Message).
			Fix("leave columns out with LSNFLOW_EXCLUDE_COLUMNS, or set LSNFLOW_DEST_TIMES=microseconds, with which times need no companions")
	// A view or another object is in the way of a definition, or a column cannot be written.
	case hasClass(failure, "2B", "0A", "42809", "42P07", "42710", "428C9"):
		return fault.New(fault.DestinationRule, "%s", obstacle(failure)).Fix("change or drop that object in the destination")
	}
	return err
}

func (d *dialect) explainConnect(err error) error {
	address := net.JoinHostPort(d.config.Host, strconv.Itoa(int(d.config.Port)))
	// 28 is a failed login, 3D an unknown database, and 42 and 22 a missing right or a wrong option.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && hasClass(refusal, "28", "3D", "42", "22") {
		return fault.Settings("PostgreSQL at %s refused the connection: %s", address, refusal.Message).
			Fix("check the user, password, database and options in LSNFLOW_DEST_URL")
	}
	if d.verifies && lacksTLS(err) {
		return fault.Settings("PostgreSQL at %s offers no TLS with a certificate that can be verified: %v", address, err).
			Fix("name its CA with sslrootcert=FILE in LSNFLOW_DEST_URL, or add sslmode=require to skip the check, or sslmode=disable to " +
				"send rows in the clear")
	}
	return fault.New(fault.Unavailable, "cannot reach PostgreSQL at %s: %w", address, err).
		Fix("check that it is running, and the host, port and sslmode in LSNFLOW_DEST_URL")
}

// obstacle adds the detail that names a view and its column. That of an error in a function could hold values.
func obstacle(failure *pgconn.PgError) string {
	if failure.Detail == "" || failure.Where != "" {
		return failure.Message
	}
	return failure.Message + ": " + strings.ReplaceAll(failure.Detail, "\n", "; ")
}

func refusalReason(failure *pgconn.PgError) string {
	// Messages are in the server's language, so only the routine tells one limit from another.
	switch tooLarge := hasClass(failure, "54000"); {
	case tooLarge && failure.Routine == "RelationGetBufferForTuple":
		return "it is too wide for a PostgreSQL page, even with its long values stored apart"
	case tooLarge && failure.ConstraintName != "":
		return `its entry is too long for index "` + failure.ConstraintName + `"`
	case tooLarge && strings.HasPrefix(failure.Routine, "index_form_tuple"):
		return "its entry is too long for an index"
	case failure.ConstraintName != "":
		return `it breaks constraint "` + failure.ConstraintName + `"`
	case failure.Code == "23502" && failure.ColumnName != "":
		return `column "` + failure.ColumnName + `" does not allow NULL`
	case hasClass(failure, "P0"):
		return "a trigger raised an exception, which is in PostgreSQL's log"
	}
	return "PostgreSQL gave SQLSTATE " + failure.Code + ", with details in its log"
}

// hasClass reports whether err is the server's, with a SQLSTATE that has one of the prefixes.
func hasClass(err error, prefixes ...string) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(failure.Code, prefix) })
}
