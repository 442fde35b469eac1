//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// findSecret returns an error if content holds a value that is withheld, redacted or outside the filter.
func findSecret(place string, content []byte) error {
	at := bytes.Index(content, []byte(secretMark))
	if at < 0 {
		return nil
	}
	return fmt.Errorf("%s holds a withheld value: %q", place, content[max(0, at-60):min(len(content), at+20)])
}

// searchDestination covers the bookkeeping, and through the audit's tables every row that was ever written.
func (c *campaign) searchDestination(ctx context.Context) error {
	dump, err := c.servers.postgresTool(ctx, "", "pg_dump", "--data-only")
	return errors.Join(err, findSecret("the destination", dump))
}

// searchLogs covers the workers' logs and the servers'.
func (c *campaign) searchLogs() error {
	var errs []error
	for _, dir := range []string{c.dir, filepath.Join(c.dir, "*")} {
		paths, _ := filepath.Glob(filepath.Join(dir, "*.log")) // the pattern is well formed
		for _, path := range paths {
			content, err := os.ReadFile(path)
			errs = append(errs, err, findSecret(filepath.Base(path), content))
		}
	}
	return errors.Join(errs...)
}
