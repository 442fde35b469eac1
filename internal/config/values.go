package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lsnflow/lsnflow/internal/config/defaults"
	"github.com/lsnflow/lsnflow/internal/match"
)

// The errors of these types complete a sentence that begins with the setting's name.

type list []string

var (
	bracketed = regexp.MustCompile(`\[(?:[^\]]|\]\])*\]`)
	// otherSeparator finds, outside brackets, the marks of a list that is written for another program.
	otherSeparator = regexp.MustCompile(`[;|\t\r\n，；、]|^["'“‘]`)
)

func (l *list) UnmarshalText(text []byte) error {
	// An empty list of tables means all of them, which a list of blanks does not ask for.
	if *l = match.SplitList(string(text)); len(*l) == 0 {
		return errors.New("holds only commas; list some names, or leave it empty")
	}
	for _, entry := range *l {
		if otherSeparator.MatchString(bracketed.ReplaceAllString(entry, "x")) {
			return errors.New("holds a semicolon, bar, tab, line break or quote; put only commas between entries, " +
				"and brackets around a name that has such a mark")
		}
	}
	return nil
}

type addresses []string

var brokerAddress = regexp.MustCompile(`^[^\s/;@"']+$`)

func (a *addresses) UnmarshalText(text []byte) error {
	*a = match.SplitList(string(text))
	for _, address := range *a {
		if !brokerAddress.MatchString(address) {
			return errors.New("must be host:port addresses parted by commas, without a scheme, such as one:9092,two:9092")
		}
	}
	return nil
}

type listenAddress string

func (a *listenAddress) UnmarshalText(text []byte) error {
	_, port, _ := net.SplitHostPort(string(text))
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("must be host:port or :port, such as 127.0.0.1:8080")
	}
	*a = listenAddress(text)
	return nil
}

type toggle int

const (
	unset toggle = iota
	on
	off
)

func (t *toggle) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "true", "on", "yes", "1":
		*t = on
	case "false", "off", "no", "0":
		*t = off
	default:
		return errors.New("must be true or false")
	}
	return nil
}

type count int

func (c *count) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 31)
	if err != nil || n == 0 {
		return errors.New("must be a whole number from 1 to 2147483647, in plain digits")
	}
	*c = count(n)
	return nil
}

// readers is a count of connections.
type readers count

func (r *readers) UnmarshalText(text []byte) error {
	if (*count)(r).UnmarshalText(text) != nil || *r > defaults.MostLoadReaders {
		return fmt.Errorf("must be a whole number from 1 to %d, in plain digits", defaults.MostLoadReaders)
	}
	return nil
}

// ceiling is a count, or zero for no limit.
type ceiling count

func (c *ceiling) UnmarshalText(text []byte) error {
	if string(text) == "0" {
		return nil
	}
	return (*count)(c).UnmarshalText(text)
}

type size int

func (s *size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// ParseBytes drops commas, and so would read 1,5MB as 15MB.
	if err != nil || n == 0 || n > math.MaxInt32 || strings.Contains(string(text), ",") {
		return errors.New("must be a size above zero and under 2GiB, such as 8MiB, 500kB or 1048576")
	}
	*s = size(n)
	return nil
}

type interval time.Duration

func (i *interval) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(strings.ReplaceAll(string(text), " ", ""))
	if err != nil || d <= 0 {
		return errors.New("must be a time above zero with its unit, such as 100ms or 2s")
	}
	*i = interval(d)
	return nil
}
