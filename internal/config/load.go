package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caarlos0/env/v11"

	"github.com/lsnflow/lsnflow/internal/config/textfile"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
)

// variable is one NAME=value, from the environment or from a line of an env file.
type variable struct {
	name, value string
	place       string // such as "app.env line 3"; empty for the environment
}

func (v variable) inFile() bool { return v.place != "" }

// String leaves out the value.
func (v variable) String() string {
	if !v.inFile() {
		return v.name
	}
	return v.name + " (" + v.place + ")"
}

// Load reads the settings from environ, which has the form of os.Environ, and from envFile unless that is empty.
// The environment wins, except over a list that keeps data back.
// Every wrong value is reported in one error, which matches fault.ErrSettings.
func Load(environ []string, envFile string) (*Settings, error) {
	var environment, file []variable
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		environment = append(environment, variable{name: name, value: value})
	}
	if envFile != "" {
		var err error
		if file, err = readEnvFile(envFile); err != nil {
			return nil, fault.Settings("--env-file: %w", err)
		}
	}

	var problems []error
	values, byField := map[string]string{}, map[string]variable{}
	for _, d := range definitions {
		if err := d.checkOverrides(environment, file); err != nil {
			problems = append(problems, err)
		}
		given := d.find(environment)
		if len(given) == 0 {
			given = d.find(file)
		}
		v, err := d.resolve(given)
		if err != nil {
			problems = append(problems, err)
		}
		values[d.name], byField[d.field] = v.value, v
	}

	all := slices.Concat(environment, file)
	warnings, misnamed := checkNames(all, values)
	problems = slices.Concat(problems, misnamed, checkRunTogether(all))

	settings := new(defaultSettings)
	settings.Warnings = warnings
	var failures env.AggregateError
	if errors.As(env.ParseWithOptions(settings, env.Options{Prefix: prefix, Environment: values}), &failures) {
		for _, err := range failures.Errors {
			if failure, ok := errors.AsType[env.ParseError](err); ok {
				err = fmt.Errorf("%s %w", byField[failure.Name], failure.Err)
			}
			problems = append(problems, err)
		}
	}
	if len(problems) > 0 {
		return nil, fault.Settings("%w", errors.Join(problems...))
	}
	for _, url := range []variable{byField["SourceURL"], byField["DestURL"]} {
		if option, off := drivers.Unencrypted(url.value); off {
			settings.Warnings = append(settings.Warnings,
				fault.New(fault.Advice, "%s turns encryption off, so rows cross the network in the clear unless the server forces it", url).
					Fix("set %s", option))
		}
	}
	return settings, nil
}

// find returns the last variable, if any, under each of the setting's names.
func (d definition) find(variables []variable) []variable {
	var found []variable
	for _, name := range d.variableNames() {
		for _, v := range slices.Backward(variables) {
			if v.name == name {
				found = append(found, v)
				break
			}
		}
	}
	return found
}

// resolve returns the setting with its value in the form that its field reads. An empty value is no value.
func (d definition) resolve(given []variable) (variable, error) {
	given = slices.DeleteFunc(given, func(v variable) bool { return strings.TrimSpace(v.value) == "" })
	if len(given) == 0 {
		return variable{}, nil
	}
	if len(given) > 1 {
		return variable{}, fmt.Errorf("%s and %s are both set; keep one", given[0], given[1])
	}
	v := given[0]
	if v.name != d.name {
		text, err := textfile.Read(strings.TrimSpace(v.value), largestFile)
		if err != nil {
			// The path is left out: it is the secret itself when the two names were mixed up.
			return variable{}, fmt.Errorf("%s must name a readable file: %w", v, err)
		}
		v.value = text
		if strings.TrimSpace(text) == "" {
			return variable{}, fmt.Errorf("%s names an empty file; put the value in it", v)
		}
	}

	switch d.secret {
	case "password":
		v.value = strings.TrimRight(v.value, "\r\n")
	case "url":
		v.value = escapePassword(strings.TrimSpace(v.value))
	default:
		v.value = strings.TrimSpace(v.value)
	}
	if len(d.choices) > 0 {
		at := slices.IndexFunc(d.choices, func(choice string) bool { return strings.EqualFold(choice, v.value) })
		if at < 0 {
			return variable{}, fmt.Errorf("%s must be one of %s", v, strings.Join(d.choices, ", "))
		}
		v.value = d.choices[at]
	}
	return v, nil
}
