package sqlserver

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	driver "github.com/microsoft/go-mssqldb"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
)

const (
	lockTimeout    = 1222
	firstUserError = 50000
	// unclassified is what Babelfish gives for any error that has no number in SQL Server.
	unclassified = 33557097
	// firstServerSeverity is the lowest severity that reports the server's state, such as a full log, and not a statement's fault.
	firstServerSeverity = 17
)

// transient lists the errors that pass by themselves: deadlocks and conflicts, failovers and throttling.
var transient = []int32{
	233, 601, 976, 978, 983, 997, 1204, 1205, 3906, 3960, 3961, 4060, 4221, 10060, 10928, 10929,
	40143, 40197, 40501, 40540, 40613, 42108, 42109, 49918, 49919, 49920,
}

// ownProcedures are those that lsnflow's own statements run in.
var ownProcedures = []string{"sp_executesql", "sp_getapplock", "xp_userlock"}

// These find the name that an English message gives before any value.
var (
	constraintName = regexp.MustCompile(`(?:constraint|index) ['"](.+?)['"](?:\.|$)`)
	columnName     = regexp.MustCompile(`column ['"](.+?)['"]`)
)

// Explain goes by the first error of a reply that it knows, since later ones only report the consequences.
func (d *dialect) Explain(err error) error {
	reply, ok := errors.AsType[driver.Error](err)
	if !ok {
		return err
	}
	for _, failure := range append(reply.All, reply) {
		if explained := explain(failure); explained != nil {
			return explained
		}
	}
	return err
}

func explain(failure driver.Error) error {
	if slices.Contains(transient, failure.Number) {
		return failure
	}
	refusal := func(name *regexp.Regexp, reason string) *destination.Refusal {
		if found := name.FindStringSubmatch(failure.Message); found != nil {
			return &destination.Refusal{Reason: fmt.Sprintf(reason, destination.Quote(found[1]))}
		}
		return &destination.Refusal{Reason: fmt.Sprintf("SQL Server gave error %d", failure.Number)}
	}
	message := strings.TrimSuffix(failure.Message, ".")
	switch number := failure.Number; number {
	case 547, 2601, 2627:
		broken := refusal(constraintName, "it breaks constraint %s")
		// The kind of constraint is not translated.
		broken.Conflict = number != 547 || strings.Contains(message, "FOREIGN KEY") || strings.Contains(message, "REFERENCE")
		return broken
	case 515:
		return refusal(columnName, "column %s does not allow NULL")
	case 2628, 8152:
		return refusal(columnName, "the value of column %s is too long")
	case 220, 232, 511, 1946, 8115, 8134: // an overflow, a row or index entry that is too large, or a division by zero
		return &destination.Refusal{Reason: fmt.Sprintf("SQL Server gave error %d", number)}
	case 235, 241, 242, 244, 245, 248, 6522, 8114, 8169: // these quote the value, and end the transaction
		return fault.New(fault.DestinationRule, "SQL Server could not convert a value (error %d)", number).
			Fix("check the destination's computed columns, constraints and triggers")
	case 3609, 3903, 3930, 3931, 6401, 8107:
		return fault.New(fault.DestinationRule, "SQL Server ended the whole transaction (error %d), as it does when a trigger fails, so "+
			"no row can be named or parked", number).Fix("change or disable the destination's triggers")
	case 229, 230, 262, 297, 1088, 2760, 15247:
		return fault.New(fault.DestinationRights, "%s", message).
			Fix("grant that right to the user in LSNFLOW_DEST_URL; writing an IDENTITY column needs ALTER on its table")
	case 33504:
		return fault.New(fault.DestinationRule, "a block predicate of the destination's row-level security refused a change (error %d)",
			number).Fix("let the user in LSNFLOW_DEST_URL pass that security policy")
	case lockTimeout:
		return fault.New(fault.Unavailable, "%w: %w", destination.ErrLocked, failure).
			Fix("end its transaction, and if it is a frozen worker, end its process, or grant VIEW SERVER STATE and ALTER ANY CONNECTION " +
				"to the login in LSNFLOW_DEST_URL so that lsnflow can")
	}
	switch number := failure.Number; {
	case number >= 9400 && number < 9500, number >= 6900 && number < 7000: // XML that is malformed, or breaks its schema
		return fault.New(fault.DestinationRule, "SQL Server refused an XML value (error %d)", number).
			Fix("make the destination column untyped xml or nvarchar(max)")
	case number >= firstUserError && number != unclassified: // whose text may hold values
		return &destination.Refusal{Reason: fmt.Sprintf("a trigger raised error %d", number)}
	case isFromUserCode(failure): // whose text may hold values
		return fault.New(fault.DestinationRule, "SQL Server gave error %d in %s, a trigger of the destination or code that one calls",
			number, destination.Quote(failure.ProcName)).Fix("change or disable that trigger")
	}
	switch failure.Number {
	case 103:
		return fault.Settings("%s", message).Fix("choose another name with LSNFLOW_DEST_RENAME or LSNFLOW_DEST_TABLE")
	case 206, 257, 448, 1701, 1919, 1944, 2714, 4922, 4928, 5074: // a definition that cannot be made or changed
		return fault.New(fault.DestinationTable, "%s", message).
			Fix("create or alter that table in the destination yourself, dropping what is in the way")
	}
	return nil
}

func isFromUserCode(failure driver.Error) bool {
	return failure.ProcName != "" && failure.Class < firstServerSeverity &&
		!slices.Contains(ownProcedures, strings.TrimPrefix(failure.ProcName, "sys."))
}
