package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
)

// checkOverrides refuses a list that would silently replace another: its writer probably meant both to hold.
func (d definition) checkOverrides(environment, file []variable) error {
	lines := slices.DeleteFunc(slices.Clone(file), func(v variable) bool { return v.name != d.name })
	if d.isList && len(lines) > 1 {
		return fmt.Errorf("%s repeats %s; put all the entries on one line, with commas between them", lines[1], lines[0].place)
	}
	if d.guard != "" && len(lines) > 1 {
		return fmt.Errorf("%s repeats %s; only one table file is read, so join the files", lines[1], lines[0].place)
	}
	overrides := d.find(environment)
	if d.guard == "" || len(lines) == 0 || len(overrides) == 0 {
		return nil
	}
	inFile := entries(lines[0].value)
	inEnvironment := entries(overrides[0].value)
	if len(inFile) == 0 || slices.Equal(inFile, inEnvironment) || d.guard == "empty" && len(inEnvironment) > 0 {
		return nil
	}
	return fmt.Errorf("%s has another value in the environment, which could publish what the file keeps back; "+
		"unset it there, or give both the same value", lines[0])
}

func entries(text string) []string {
	return slices.Compact(slices.Sorted(slices.Values(match.SplitList(text))))
}

// UseTableFile takes the value of --config, which may not silently replace another file and its redactions.
func (s *Settings) UseTableFile(path string) error {
	if path == "" {
		return nil
	}
	flagged, _ := filepath.Abs(path) // if that fails, so does reading the file
	if set, _ := filepath.Abs(s.TableFile); s.TableFile != "" && set != flagged {
		return fault.Settings("--config and LSNFLOW_CONFIG name different table files, and only one is read").
			Fix("join the files, or leave one of the two out")
	}
	s.TableFile = path
	return nil
}

// FileFlag is the value of --env-file or --config. It refuses the uses of the flag that would leave a file unread.
type FileFlag string

// Set implements pflag.Value.
func (f *FileFlag) Set(path string) error {
	if *f != "" {
		return errors.New("only one such file is read; join the files")
	}
	if path == "" {
		return errors.New("the path is empty; name the file, or leave the flag out")
	}
	*f = FileFlag(path)
	return nil
}

// String implements pflag.Value.
func (f *FileFlag) String() string { return string(*f) }

// Type implements pflag.Value.
func (*FileFlag) Type() string { return "string" }
