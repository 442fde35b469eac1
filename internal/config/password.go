package config

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	serverScheme = regexp.MustCompile(`(?i)^(sqlserver|mysql|mariadb|postgres|postgresql|http|https)://`)
	lastQuery    = regexp.MustCompile(`\?[\w +%]+=[^?]*$`)
	// falseQuery finds a URL with no query of its own, whose password holds what looks like one. SQL Server's always has one.
	falseQuery = regexp.MustCompile(`(?i)^(mysql|mariadb|postgres|postgresql|http|https)://[^@/]*\?[^?]*@[\w.-]+(:\d+|/)[^?=]*$`)
)

// escapePassword percent-encodes a password that was pasted into a URL as it is. Left alone, a # / or ? in it would
// end the host early, and a piece of the password would be dialled, and logged, as a host name.
func escapePassword(address string) string {
	scheme := serverScheme.FindString(address)
	beforeQuery := strings.TrimSuffix(address, lastQuery.FindString(address))
	if falseQuery.MatchString(address) {
		beforeQuery = address
	}
	start, end := len(scheme)+strings.Index(address[len(scheme):], ":")+1, strings.LastIndex(beforeQuery, "@")
	if scheme == "" || start == len(scheme) || end < start {
		return address
	}
	password := address[start:end]
	if decoded, err := url.PathUnescape(password); err == nil {
		password = decoded
	}
	return address[:start] + strings.TrimPrefix(url.UserPassword("", password).String(), ":") + address[end:]
}
