package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/loopback"
	"github.com/lsnflow/lsnflow/internal/match"
)

const (
	setting = "LSNFLOW_SOURCE_URL"
	urlForm = "mysql://user:password@host:3306/database"
)

// The URL's options.
const (
	tlsOption        = "tls"
	caOption         = "tls_ca"
	certOption       = "tls_cert"
	keyOption        = "tls_key"
	serverNameOption = "tls_server_name"
	textDatesOption  = "text_dates"
)

var (
	tlsDetails = []string{caOption, certOption, keyOption, serverNameOption}
	options    = slices.Concat([]string{tlsOption}, tlsDetails, []string{textDatesOption})
)

// address is what a URL says.
type address struct {
	user, password, server, database string
	// tls is nil for a connection in the clear.
	tls *tls.Config
	// textDates names the date columns that are published as text.
	textDates match.List
}

// The forms in which other programs name a server.
var (
	jdbcURL = regexp.MustCompile(`(?i)^jdbc:(mysql|mariadb):`)
	goDSN   = regexp.MustCompile(`^[^=;:/]*(:([^/].*)?)?@(tcp[46]?|unix)\(.*\)/`)
)

// IsURL reports whether a source's URL is meant for this package, which may yet refuse it.
func IsURL(text string) bool {
	scheme, _, _ := strings.Cut(text, "://")
	return strings.EqualFold(scheme, "mysql") || strings.EqualFold(scheme, "mariadb") || jdbcURL.MatchString(text) || goDSN.MatchString(text)
}

// Unencrypted reports whether a URL turns encryption off for a server that is not on loopback.
func Unencrypted(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Query().Get(tlsOption) == "false" && !loopback.Is(u.Hostname())
}

// parseAddress reaches no server. Its errors repeat no part of the URL, any of which may be a piece of the password.
func parseAddress(text string) (address, error) {
	switch {
	case jdbcURL.MatchString(text):
		return address{}, fault.Settings("%s is a JDBC URL", setting).Fix("write %s, with the login before the host", urlForm)
	case goDSN.MatchString(strings.TrimPrefix(text, "mysql://")):
		return address{}, fault.Settings("%s is a DSN of Go's driver", setting).Fix("write %s", urlForm)
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User.Username() == "" || u.Fragment != "" || len(u.Path) < 2 {
		return address{}, fault.Settings("%s lacks a user, a host or a database, or is no URL", setting).Fix("write %s", urlForm)
	}
	query, err := url.ParseQuery(u.RawQuery)
	known := err == nil
	for name, values := range query {
		known = known && slices.Contains(options, name) && len(values) == 1
	}
	if !known {
		return address{}, fault.Settings("%s has an option that is unknown or repeated", setting).Fix("use %s", strings.Join(options, ", "))
	}
	a := address{user: u.User.Username(), server: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")), database: u.Path[1:]}
	a.password, _ = u.User.Password()
	if a.tls, err = tlsConfig(u.Hostname(), query); err != nil {
		return address{}, fault.Settings("%s %w", setting, err)
	}
	a.textDates, err = match.ColumnsInAnySchema(textDatesOption+" in "+setting, match.SplitList(query.Get(textDatesOption)))
	return a, err
}

// tlsConfig's errors complete a sentence that begins with the setting's name.
func tlsConfig(host string, query url.Values) (*tls.Config, error) {
	config := &tls.Config{ServerName: cmp.Or(query.Get(serverNameOption), host), MinVersion: tls.VersionTLS12}
	detailed := slices.ContainsFunc(tlsDetails, query.Has)
	switch mode := query.Get(tlsOption); {
	case mode == "false" && detailed, mode == "skip-verify" && (query.Has(caOption) || query.Has(serverNameOption)):
		return nil, fmt.Errorf("has tls=%s, and an option that it would ignore; take one of them out", mode)
	case mode == "false", !query.Has(tlsOption) && !detailed && loopback.Is(host):
		return nil, nil
	case mode == "skip-verify":
		config.InsecureSkipVerify = true
	case mode != "true" && query.Has(tlsOption):
		return nil, errors.New("has a value for tls other than true, skip-verify and false")
	}
	if query.Has(caOption) {
		authorities, err := os.ReadFile(query.Get(caOption))
		config.RootCAs = x509.NewCertPool()
		if err != nil || !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("has a %s that is not a readable file of PEM certificates", caOption)
		}
	}
	if query.Has(certOption) || query.Has(keyOption) {
		pair, err := tls.LoadX509KeyPair(query.Get(certOption), query.Get(keyOption))
		if err != nil {
			return nil, fmt.Errorf("needs both %s and %s to be readable PEM files that belong together", certOption, keyOption)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
