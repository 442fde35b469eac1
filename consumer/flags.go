package consumer

import (
	"errors"
	"regexp"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
)

var (
	consumeCommand = regexp.MustCompile("`lsnflow consume --[^`]+`")
	plainArgument  = regexp.MustCompile(`^[\pL\pN_.]+$`)
)

// keepFlags adds this start's flags to each command in the remedies of its stop. The stop has kept those flags from
// taking effect, so a command without them would lead back to the stop before.
func (pl *placer) keepFlags(stop error) error {
	flags := append(flagsFor("--rebuild", pl.rebuild), flagsFor("--convert", pl.convert)...)
	if pl.adopt {
		flags = append(flags, "--adopt")
	}
	if len(flags) == 0 || !errors.Is(stop, fault.ErrNeedsPerson) || !consumeCommand.MatchString(stop.Error()) {
		return stop
	}
	var problems []error
	for _, problem := range fault.Problems(stop) {
		problem.Remedy = consumeCommand.ReplaceAllStringFunc(problem.Remedy, func(quoted string) string {
			command := strings.Trim(quoted, "`")
			for _, flag := range flags {
				if !strings.Contains(command+" ", " "+flag+" ") {
					command += " " + flag
				}
			}
			return "`" + command + "`"
		})
		problems = append(problems, problem)
	}
	return errors.Join(problems...)
}

// flagsFor writes a flag for each pattern, as a shell takes it.
func flagsFor(name string, patterns match.List) (flags []string) {
	for _, pattern := range patterns {
		argument := pattern.String()
		if !plainArgument.MatchString(argument) {
			argument = "'" + strings.ReplaceAll(argument, "'", `'\''`) + "'"
		}
		flags = append(flags, name+" "+argument)
	}
	return flags
}
