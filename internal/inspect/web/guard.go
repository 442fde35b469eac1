package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// shortestPassword makes guessing hopeless without a lockout, which anyone could use to shut the operators out.
const shortestPassword = 12

var hostName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// guard decides who may see the page.
type guard struct {
	// names holds those that the Host header may have. Another site's name could resolve to this machine, and its
	// scripts would then read the page.
	names []string
	// password is a digest, which makes a comparison's time independent of the length. It is nil if none is set.
	password []byte
}

// newGuard refuses settings under which another machine could see the page without a password.
func newGuard(config Config, listensOn net.IP) (*guard, error) {
	const setPassword = "set LSNFLOW_UI_PASSWORD or LSNFLOW_UI_PASSWORD_FILE"
	g := &guard{names: []string{"localhost"}}
	if own := hostOf(config.Addr); own != "" {
		g.names = append(g.names, own)
	}
	for _, host := range config.Hosts {
		name := strings.TrimSuffix(strings.ToLower(host), ".")
		if !hostName.MatchString(name) {
			return nil, fault.Settings("--host takes one name, without a scheme, a port or a wildcard").Fix("write it as status.example.com")
		}
		g.names = append(g.names, name)
	}
	switch {
	case config.Password == "" && !listensOn.IsLoopback():
		return nil, fault.Settings("--addr %s lets other machines reach the page, which needs a password", config.Addr).
			Fix("%s, or listen on 127.0.0.1", setPassword)
	case config.Password == "" && len(config.Hosts) > 0:
		return nil, fault.Settings("--host lets other machines reach the page, which needs a password").Fix(setPassword)
	case config.Password == "":
		return g, nil
	case utf8.RuneCountInString(config.Password) < shortestPassword:
		return nil, fault.Settings("LSNFLOW_UI_PASSWORD is too short").Fix("give it %d characters or more", shortestPassword)
	}
	g.password = digest(config.Password)
	return g, nil
}

func (g *guard) wrap(page http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case !g.knows(hostOf(r.Host)):
			http.Error(w, "This page does not answer to that host name. Open it as localhost, or start `lsnflow ui` with --host NAME.", http.StatusForbidden)
		case g.password != nil && subtle.ConstantTimeCompare(digest(password), g.password) != 1:
			w.Header().Set("WWW-Authenticate", `Basic realm="lsnflow", charset="UTF-8"`)
			http.Error(w, "Give the password in LSNFLOW_UI_PASSWORD, with any user name.", http.StatusUnauthorized)
		default:
			page.ServeHTTP(w, r)
		}
	})
}

// knows takes any address of a page that has a password: unlike a name, an address cannot be pointed at another machine.
func (g *guard) knows(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || g.password != nil
	}
	return slices.Contains(g.names, host)
}

// hostOf drops the port, which a tunnel changes.
func hostOf(authority string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: authority}).Hostname()), ".")
}

func digest(password string) []byte {
	sum := sha256.Sum256([]byte(password))
	return sum[:]
}
