package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Chromium returns the path of the browser on PATH, or skips the test.
func Chromium(t testing.TB) string {
	t.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv(requireVariable) == "1" {
		t.Fatalf("%s=1, but chromium is not on PATH", requireVariable)
	}
	t.Skip("chromium is not on PATH")
	return ""
}
