package engine

import (
	"slices"
	"strconv"
	"time"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// standingOptions are the settings that the stand-in always has.
var standingOptions = []string{"ANSI_WARNINGS ON", "ARITHABORT ON", "CONCAT_NULL_YIELDS_NULL ON", "ANSI_NULL_DFLT_ON ON", "NUMERIC_ROUNDABORT OFF",
	"IMPLICIT_TRANSACTIONS OFF", "NOEXEC OFF", "ROWCOUNT 0", "DATEFORMAT MDY", "LANGUAGE US_ENGLISH", "LANGUAGE ENGLISH"}

func (s *Session) setOption(option string, set *syntax.SetOption) {
	on := set.Setting == "ON"
	isSwitch := on || set.Setting == "OFF"
	number, err := strconv.Atoi(set.Setting)
	whenOn := map[string]*bool{"XACT_ABORT": &s.xactAbort, "FMTONLY": &s.formatOnly, "NOCOUNT": &s.noCount}[option]
	whenOff := map[string]*bool{"ANSI_PADDING": &s.noPadding, "ANSI_NULLS": &s.noANSINulls, "QUOTED_IDENTIFIER": &s.noQuotedNames}[option]
	switch {
	case whenOn != nil && isSwitch:
		*whenOn = on
	case whenOff != nil && isSwitch:
		*whenOff = !on
	case option == "LOCK_TIMEOUT" && err == nil:
		s.lockTimeout = time.Duration(number) * time.Millisecond
	case option == "IDENTITY_INSERT" && isSwitch:
		s.setIdentityInsert(set.Table, on)
	case option == "DEADLOCK_PRIORITY" && (err == nil || slices.Contains([]string{"LOW", "NORMAL", "HIGH"}, set.Setting)): // one writer cannot deadlock
	case !slices.Contains(standingOptions, option+" "+set.Setting):
		value.Refuse("SET %s %s", option, set.Setting)
	}
}

func (s *Session) setIdentityInsert(name syntax.Name, on bool) {
	switch t, current := s.tx.find(name), s.tx.find(s.identityInsert); {
	case t == nil:
		value.Raise(1088, "Cannot find the object \"%s\" because it does not exist or you do not have permissions.", name)
	case t.identity() < 0:
		value.Raise(8106, "Table '%s' does not have the identity property. Cannot perform SET operation.", name)
	case on && current != nil && current != t:
		value.Raise(8107, "IDENTITY_INSERT is already ON for table '%s'. Cannot perform SET operation for table '%s'.", current.name, name)
	case on:
		s.identityInsert = t.name
	case current == t:
		s.identityInsert = syntax.Name{}
	}
}
