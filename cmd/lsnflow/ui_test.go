package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/demo"
	"github.com/lsnflow/lsnflow/internal/sandbox"
)

// startPage runs a command until the test ends, and returns the address of the status page that it prints.
func startPage(t *testing.T, args []string, environ ...string) string {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	exited := make(chan int, 1)
	go func() {
		exited <- run(ctx, args, environ, stdout, t.Output())
		_ = stdout.Close()
	}()
	t.Cleanup(func() {
		stop()
		if code := <-exited; code != exitDone {
			t.Errorf("exit code %d", code)
		}
	})
	defer printed.Close() //nolint:errcheck // it cannot fail
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if url, found := strings.CutPrefix(lines.Text(), "The status page is at "); found {
			return url
		}
	}
	t.Fatal("no address was printed")
	return ""
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestThePagesStatusIsThatOfTheCommand(t *testing.T) {
	servers, err := sandbox.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(servers.Close)
	environ := append(demo.Environment(servers), "LSNFLOW_UI_PASSWORD=correct-horse")
	url := startPage(t, []string{"ui", "--addr", "127.0.0.1:0"}, environ...)
	_, want, _ := runLine(t.Context(), []string{"status", "--json"}, environ...)
	if got := get(t, strings.Replace(url, "//", "//me:correct-horse@", 1)+"api/status"); got != want || !strings.Contains(got, `"stalled"`) {
		t.Errorf("got  %swant %s", got, want)
	}
	if got := get(t, url+"api/status"); !strings.Contains(got, "Give the password") {
		t.Errorf("without the password: %s", got)
	}
}

func TestThePageRefusesWrongSettings(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	address := taken.Addr().String()
	for flags, want := range map[string]string{
		"--addr 8484":                    "a host and a port",
		"--addr " + address:              "a free port",
		"--host a --addr " + address:     "LSNFLOW_UI_PASSWORD",
		"--every 10ms --addr " + address: "one second",
	} {
		code, stdout, stderr := runLine(t.Context(), strings.Fields("ui "+flags), "LSNFLOW_KAFKA_BROKERS="+address, "LSNFLOW_REGISTRY_URL=http://"+address)
		if code != exitUsage || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit code %d, output %q, message %q; want a message with %q", flags, code, stdout, stderr, want)
		}
	}
}

func TestTheKeptDemoServesItsPage(t *testing.T) {
	t.Parallel()
	url := startPage(t, []string{"demo", "--keep"})
	if got := get(t, url+"api/status"); !regexp.MustCompile(`"name":"dbo.Customer".*"problems":\[\]`).MatchString(got) {
		t.Errorf("the status is %s", got)
	}
}
