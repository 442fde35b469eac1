package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/sandbox"
)

func writeScratch(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSandboxSQLReachesTheScriptsDatabaseAndNoOtherServer(t *testing.T) {
	other, err := sandbox.StartSQLServer()
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	otherSource := "LSNFLOW_SOURCE_URL=" + other.URL()
	path := filepath.Join(t.TempDir(), "sandbox.env")
	script := writeScratch(t, "shop.sql", "USE Shop\nGO\nCREATE TABLE T (id int); INSERT T VALUES (1), (2)")

	ctx, stop := context.WithCancel(t.Context())
	output, stdout := io.Pipe()
	exited := make(chan int, 1)
	go func() {
		exited <- run(ctx, []string{"sandbox", "--env-file", path, "--init", script}, nil, stdout, t.Output())
		_ = stdout.Close()
	}()
	defer func() {
		stop()
		<-exited
	}()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "ready") {
			break
		}
	}

	code, printed, stderr := runLine(ctx, []string{"sandbox", "sql", "--env-file", path, "DELETE T WHERE id = 1; SELECT id FROM T"}, otherSource)
	if code != exitDone || printed != "(1 row affected)\nid\n2\n(1 row)\n" {
		t.Errorf("exit code %d, output %q, message %q", code, printed, stderr)
	}
	for _, args := range [][]string{{"SELECT 1"}, {"SELECT 1", "--env-file", writeScratch(t, "own.env", otherSource)}, {"SELECT", "1", "--env-file", path}} {
		if code, _, stderr := runLine(ctx, append([]string{"sandbox", "sql"}, args...), otherSource); code != exitUsage {
			t.Errorf("%s: exit code %d, message %q", args, code, stderr)
		}
	}
	if n := other.Statements(); n != 0 {
		t.Errorf("the environment's server got %d statements", n)
	}
}

func TestAFailedInitWritesNoSettings(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sandbox.env")
	code, _, stderr := runLine(t.Context(), []string{"sandbox", "--env-file", path, "--init", writeScratch(t, "shop.sql", "\nMERGE T")})
	if _, err := os.Stat(path); code != exitUsage || err == nil || !strings.Contains(stderr, "shop.sql line 2") {
		t.Errorf("exit code %d, message %q, file: %v", code, stderr, err)
	}
}
