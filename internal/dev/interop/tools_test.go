package interop

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const examples = "../../../examples/"

func requireOptIn(t *testing.T) {
	t.Helper()
	if os.Getenv("LSNFLOW_TEST_INTEROP") != "1" {
		t.Skip("set LSNFLOW_TEST_INTEROP=1 to run the Java and Python clients")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns the standard output of a command that must succeed.
func run(t *testing.T, input string, command ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	c := exec.CommandContext(t.Context(), command[0], command[1:]...)
	c.Stdin, c.Stderr = strings.NewReader(input), &stderr
	output, err := c.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, output, &stderr)
	}
	return string(output)
}

// java returns the command that runs a source file with the example's jars.
func java(t *testing.T, file string) []string {
	t.Helper()
	jars := t.TempDir()
	run(t, "", "mvn", "-B", "-q", "-f", examples+"java/pom.xml", "-DoutputDirectory="+jars,
		"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
	return []string{"java", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-cp", filepath.Join(jars, "*"), file}
}

// python returns the command that runs a program with the example's packages.
func python(t *testing.T, file string) []string {
	t.Helper()
	environment := t.TempDir()
	run(t, "", "python3", "-m", "venv", environment)
	interpreter := filepath.Join(environment, "bin", "python")
	if runtime.GOOS == "windows" {
		interpreter = filepath.Join(environment, "Scripts", "python.exe")
	}
	run(t, "", interpreter, "-m", "pip", "install", "-q", "--no-compile", "-r", examples+"python/requirements.txt")
	return []string{interpreter, file}
}

func TestTheDocsShowTheProgramsThatAreTested(t *testing.T) {
	page, err := os.ReadFile("../../../docs/destinations/reading.md")
	must(t, err)
	for _, file := range []string{"go/main.go", "python/read_events.py", "java/ReadEvents.java"} {
		program, err := os.ReadFile(examples + file)
		must(t, err)
		if !bytes.Contains(page, program) {
			t.Errorf("docs/destinations/reading.md does not show examples/%s as it is", file)
		}
	}
}
