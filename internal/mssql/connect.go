// Package mssql connects to SQL Server, as a source or as a destination, and writes its identifiers.
package mssql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"regexp"
	"runtime"
	"slices"
	"strings"

	driver "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/azuread"
	"github.com/microsoft/go-mssqldb/integratedauth"
	_ "github.com/microsoft/go-mssqldb/integratedauth/krb5" // registers authenticator=krb5
	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// SQL Server's error numbers.
const (
	CannotOpenDatabase = 4060
	DatabaseNotUsable  = 4063
	LoginFailed        = 18456
)

// Open connects and logs in, within seconds. setting names where the connection string came from, for messages.
// Every connection of the pool starts by running sessionSQL.
func Open(ctx context.Context, setting, connection, sessionSQL string) (*sql.DB, error) {
	servers, err := newFailover(connection)
	if err != nil {
		return nil, fault.Settings("%s %w", setting, err)
	}
	for _, server := range servers {
		server.SessionInitSQL = sessionSQL
	}
	db := sql.OpenDB(servers)
	if err := db.PingContext(ctx); err != nil {
		_ = db.Close()
		return nil, explainConnect(err, setting, servers[0].config)
	}
	return db, nil
}

// newConnector reaches no server. Its errors complete a sentence that begins with the setting's name.
func newConnector(given options) (*driver.Connector, msdsn.Config, error) {
	if server := given.server(); server == "" {
		return nil, msdsn.Config{}, errors.New("names no server; add Server=HOST,1433")
	} else if notTCP.MatchString(server) {
		return nil, msdsn.Config{}, errors.New("names LocalDB, a named pipe or shared memory; lsnflow connects over TCP, so give Server=HOST,1433")
	}
	text := withOwnOptions(given).forDriver()
	config, err := msdsn.Parse(text)
	if err != nil {
		// The message names the option, and then quotes its value.
		cause, _, _ := strings.Cut(strings.ReplaceAll(err.Error(), `"`, "'"), "'")
		return nil, config, fmt.Errorf("has an option that cannot be used: %s", strings.TrimSpace(cause))
	}
	if config.Database == "" {
		return nil, config, errors.New("names no database; add ?database=NAME to a URL, whose path names an instance, " +
			"or Database=NAME to an ADO.NET string")
	}
	if _, err := integratedauth.GetIntegratedAuthenticator(config); err != nil {
		return nil, config, fmt.Errorf("asks for integrated authentication, which is not set up: %w; see docs/operate/security.md", err)
	}
	// Without a fedauth option, this is the driver's plain connector.
	connector, err := azuread.NewConnector(text)
	if err != nil {
		return nil, config, fmt.Errorf("asks for Entra ID, which is not set up: %w; see docs/operate/security.md", err)
	}
	connector.Dialer = &watchedDialer{
		Dialer:       net.Dialer{KeepAlive: config.KeepAlive},
		loopbackOnly: !given.has(msdsn.Encrypt) && config.Encryption == msdsn.EncryptionOff,
	}
	return connector, config, nil
}

var notTCP = regexp.MustCompile(`(?i)^(np:|lpc:|\(localdb\)|\\\\)`)

// withOwnOptions puts lsnflow's defaults before the given options, and what it depends on after them.
func withOwnOptions(given options) options {
	defaults := options{{msdsn.AppName, "lsnflow"}}
	if !given.onLoopback() || given.usesEntraID() {
		// Otherwise the driver would check no certificate, and encrypt only the login.
		defaults = append(defaults, option{msdsn.Encrypt, "true"})
	}
	if isOn(given.get("integrated security", "trusted_connection")) && runtime.GOOS != "windows" {
		defaults = append(defaults, option{"authenticator", "krb5"})
	}
	// The first two would change values on the way, and the timeout would cut long statements.
	return slices.Concat(defaults, given, options{{msdsn.GuidConversion, "false"}, {msdsn.Timezone, "UTC"}, {msdsn.ConnectionTimeout, "0"}})
}

func explainConnect(err error, setting string, config msdsn.Config) error {
	switch {
	case Is(err, CannotOpenDatabase, DatabaseNotUsable):
		return fault.Settings("SQL Server at %s cannot open database %q for user %q", config.Host, config.Database, config.User).
			Fix("check the name in %s, and that the login has a user in it", setting)
	case Is(err, LoginFailed):
		return fault.Settings("SQL Server at %s refused the login of user %q", config.Host, config.User).
			Fix("check the user, password and database in %s (in an ADO.NET string, a password with a semicolon needs quotes)", setting)
	// The driver passes most of these causes on as text alone.
	case strings.Contains(err.Error(), "x509: negative serial number"):
		return fault.Settings("SQL Server at %s has a certificate with a negative serial number, as some that it makes for itself do",
			config.Host).Fix("give it a proper certificate, or set GODEBUG=x509negativeserial=1 in lsnflow's environment")
	case strings.Contains(err.Error(), "x509: "):
		return fault.Settings("cannot trust SQL Server at %s: %w", config.Host, err).
			Fix("in %s, name its authority's PEM file with certificate=FILE, and the name that it was issued to with "+
				"hostNameInCertificate=NAME, or check no certificate with TrustServerCertificate=true", setting)
	case strings.Contains(err.Error(), "server does not support encryption"):
		return fault.Settings("SQL Server at %s does not offer encryption", config.Host).
			Fix("give the server a certificate, or set encrypt=disable in %s to send the password and the rows in the clear", setting)
	case strings.Contains(err.Error(), "TLS Handshake failed"):
		// A server that is shutting down does the same, so this one is worth another try.
		return fault.New(fault.Unavailable, "SQL Server at %s broke off the TLS handshake: %w", config.Host, err).
			Fix("an older Windows server does so if it can sign only with SHA-1: give it a certificate signed with SHA-256, or set "+
				"GODEBUG=tlssha1=1 in lsnflow's environment. One without TLS 1.2 needs tlsmin=1.0 in %s", setting)
	case strings.Contains(err.Error(), errRouted.Error()):
		return fault.Settings("SQL Server at %s %w", config.Host, errRouted).
			Fix("set encrypt=true in %s, or encrypt=disable to send rows in the clear", setting)
	case config.Instance != "" && config.Port == 0:
		return fault.New(fault.Unavailable, "cannot connect to instance %s of SQL Server at %s: %w", config.Instance, config.Host, err).
			Fix("start SQL Server Browser and open UDP port 1434, or give the instance's TCP port in %s", setting)
	}
	return fault.New(fault.Unavailable, "cannot connect to SQL Server at %s: %w", config.Host, err).
		Fix("check the host and port in %s, and that the server accepts TCP", setting)
}

// Is reports whether the server answered with one of the error numbers.
func Is(err error, numbers ...int32) bool {
	server, answered := errors.AsType[driver.Error](err)
	wanted := func(each driver.Error) bool { return slices.Contains(numbers, each.Number) }
	return answered && (wanted(server) || slices.ContainsFunc(server.All, wanted))
}

// Refused reports whether the server itself answered with an error, so the connection is not at fault.
func Refused(err error) bool { return errors.As(err, new(driver.Error)) }

// Quote returns name as an identifier, whatever it holds.
func Quote(name string) string { return "[" + strings.ReplaceAll(name, "]", "]]") + "]" }
