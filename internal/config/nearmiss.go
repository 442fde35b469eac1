package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/lsnflow/lsnflow/internal/fault"
)

var (
	// foreignName matches the names that have lsnflow's prefix by right and are no settings: those of its own tests, and
	// those that Kubernetes and Docker set beside a service whose name begins with lsnflow.
	foreignName = regexp.MustCompile(`^LSNFLOW_(TEST_\w+|SERVICES_DIR|(\w+_)?(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?))$`)
	// withholdingWord matches a name that was probably meant to keep data back.
	withholdingWord = regexp.MustCompile(`COLUMN|COLS|FIELD|TABLE|EXCLU|INCLUDE|MASK|REDACT|HID[DE]|OMIT|IGNORE|DENY|` +
		`(BLACK|WHITE|BLOCK|ALLOW)LIST|FILTER|WITHHELD|WITHHOLD|ANONYM|PII`)
	punctuation = regexp.MustCompile(`[^A-Z0-9]`)
	digits      = regexp.MustCompile(`^\d+$`)
)

// letters returns a name in upper case, without its punctuation.
func letters(name string) string { return punctuation.ReplaceAllString(strings.ToUpper(name), "") }

// checkNames refuses the variables that were probably meant as settings, since an exclusion that is ignored is a leak.
// It warns of the environment's other unknown names with lsnflow's prefix. values holds the settings in force, by name.
func checkNames(variables []variable, values map[string]string) (warnings, problems []error) {
	known := knownNames()
	for _, v := range variables {
		if slices.Contains(known, v.name) || foreignName.MatchString(v.name) {
			continue
		}
		name, prefixed := strings.CutPrefix(letters(v.name), letters(prefix))
		var meant string
		if prefixed {
			meant = closest(name, known)
		} else {
			meant = meantWithoutPrefix(v, known, values)
		}
		switch {
		case meant != "":
			problems = append(problems, fmt.Errorf("%s is not a setting; rename it to %s, or remove it", v, meant))
		case prefixed && withholdingWord.MatchString(name):
			problems = append(problems, fmt.Errorf("%s is not a setting; remove it, and choose what is published with "+
				"LSNFLOW_TABLES, LSNFLOW_EXCLUDE_TABLES, LSNFLOW_COLUMNS and LSNFLOW_EXCLUDE_COLUMNS", v))
		case prefixed && v.inFile():
			problems = append(problems, fmt.Errorf("%s is not a setting; remove it, or find its name in docs/reference/settings.md", v))
		case prefixed:
			warnings = append(warnings, fault.New(fault.Advice, "%s is not a setting, and is ignored", v).Fix("docs/reference/settings.md lists the settings"))
		}
	}
	return warnings, problems
}

// closest returns the known name that resembles name most, or "" if none does. name is in letters, without the prefix.
func closest(name string, known []string) string {
	var (
		best  string
		least int
	)
	for _, setting := range known {
		candidate := letters(strings.TrimPrefix(setting, prefix))
		distance := levenshtein.ComputeDistance(name, candidate)
		shorter := min(len(name), len(candidate))
		misspelt := distance <= max(2, shorter/4)
		// One is the other with letters left out, as BROKERS is of KAFKA_BROKERS, and DEST_URL of DESTINATION_URL.
		abridged := shorter >= 5 && distance == max(len(name), len(candidate))-shorter
		// MASK_COLUMNS ends in COLUMNS, which does the opposite: it names the columns to publish.
		if candidate == "COLUMNS" || candidate == "TABLES" {
			abridged = false
		}
		if (misspelt || abridged) && (best == "" || distance < least) {
			best = setting
			least = distance
		}
	}
	return best
}

// meantWithoutPrefix returns the setting that a variable names with its prefix misspelt or left out, or "". Names
// such as LOG_LEVEL also belong to other programs, so in the environment only an exclusion's counts.
func meantWithoutPrefix(v variable, known []string, values map[string]string) string {
	name := letters(v.name)
	for _, setting := range known {
		if levenshtein.ComputeDistance(name, letters(setting)) <= 2 {
			return setting
		}
	}
	for _, d := range definitions {
		bare := letters(strings.TrimPrefix(d.name, prefix))
		excludes := strings.HasPrefix(bare, "EXCLUDE")
		switch {
		case excludes && levenshtein.ComputeDistance(name, bare) <= 2, d.guard != "" && v.inFile() && name == bare:
			// A shell's COLUMNS is the terminal's width.
			if strings.TrimSpace(v.value) != values[d.name] && !digits.MatchString(v.value) {
				return d.name
			}
		case v.inFile() && name == bare && values[d.name] == "":
			return d.name
		}
	}
	return ""
}

var innerAssignment = regexp.MustCompile(prefix + `[A-Z_]+=`)

// checkRunTogether refuses a value that has swallowed the next setting, as when a file without a last line break is
// joined to another. Other programs' variables in the environment may hold whole command lines.
func checkRunTogether(variables []variable) []error {
	var problems []error
	for _, v := range variables {
		swallowed := strings.TrimSuffix(innerAssignment.FindString(v.value), "=")
		if swallowed != "" && (v.inFile() || strings.HasPrefix(v.name, prefix)) && slices.Contains(knownNames(), swallowed) {
			problems = append(problems, fmt.Errorf("%s has %s inside its value; give each setting its own line", v, swallowed))
		}
	}
	return problems
}
