package sqlscript_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/sandbox"
	"github.com/lsnflow/lsnflow/internal/sandbox/engine"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
	"github.com/lsnflow/lsnflow/internal/sqlscript"
)

// fixture is a session in a new stand-in, with what it has printed.
type fixture struct {
	*sqlscript.Session
	t              *testing.T
	server         *sandbox.SQLServer
	results, notes strings.Builder
}

func start(t *testing.T) *fixture {
	t.Helper()
	server, err := sandbox.StartSQLServer()
	must(t, err)
	t.Cleanup(server.Close)
	session, err := sqlscript.Connect(t.Context(), server.URL())
	must(t, err)
	t.Cleanup(session.Close)
	f := &fixture{Session: session, t: t, server: server}
	session.Results, session.Notes = &f.results, &f.notes
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) init(text string) (sqlscript.Database, error) {
	path := filepath.Join(f.t.TempDir(), "my.sql")
	must(f.t, os.WriteFile(path, []byte(text), 0o600))
	script, err := sqlscript.Read(path)
	if err != nil {
		return sqlscript.Database{}, err
	}
	return f.Init(f.t.Context(), []*sqlscript.Script{script})
}

func (f *fixture) run(text string) error {
	script, err := sqlscript.Parse("text", text)
	must(f.t, err)
	return f.Run(f.t.Context(), script)
}

func (f *fixture) expect(text, want string) {
	f.t.Helper()
	f.results.Reset()
	must(f.t, f.run(text))
	if got := f.results.String(); got != want {
		f.t.Errorf("%s\n got: %q\nwant: %q", text, got, want)
	}
}

func TestAGeneratedScriptRunsHoweverItIsSaved(t *testing.T) {
	data, err := os.ReadFile("testdata/generated.sql")
	must(t, err)
	clean := strings.ReplaceAll(string(data), "\r", "")
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	must(t, err)
	for _, saved := range []struct{ text, lineEnd string }{
		{clean, `\n`}, {"\uFEFF" + windows, `\r\n`}, {wide, `\r\n`}, {strings.ReplaceAll(clean, "\n", "\r"), `\r`},
	} {
		f := start(t)
		database, err := f.init(saved.text)
		must(t, err)
		if database.Name != "Shop" || database.Tables != 2 || !strings.Contains(database.URL, "database=Shop") {
			t.Errorf("the source is %s, with %d tables", database.Name, database.Tables)
		}
		if got := f.results.String(); got != "Processed 1 total records\n" {
			t.Errorf("printed %q", got)
		}
		if notes := f.notes.String(); strings.Count(notes, "Left out") != 5 || !strings.Contains(notes, "my.sql line 149: The stand-in cannot run CREATE PROCEDURE") {
			t.Errorf("the notes are:\n%s", notes)
		}
		f.expect("SELECT Notes FROM Customers", "Notes\n\"It's"+saved.lineEnd+"GO\"\n(1 row)\n")
		f.expect(`INSERT Customers (Name) VALUES ('Al'); INSERT sales.Orders (Id, CustomerId, Total) VALUES (2, 8, 3)
			SELECT Name, Placed, Total, Paid FROM sales.Orders o JOIN Customers c ON c.Id = o.CustomerId ORDER BY o.Id`,
			"Name  Placed                   Total  Paid\n"+
				"Zoë   2024-01-31 09:15:02.003  12.50  1\n"+
				"Al    2024-01-02 00:00:00.000  3.00   0\n(2 rows)\n")
		f.expect("SELECT COUNT(*) FROM sys.change_tracking_tables", "1\n(1 row)\n")
	}
}

func TestGoPartsBatchesOnlyOutsideStringsNamesAndComments(t *testing.T) {
	f := start(t)
	f.Counts = true
	f.expect("CREATE TABLE [a]]\nGO\n] (v int) -- it's\n go -- made\n/* /* */\nGO\n*/ INSERT [a]]\nGO\n] VALUES (1)\nGO 2\n\uFEFFPRINT 'end'",
		"(1 row affected)\n(1 row affected)\nend\n")
}

func TestAFailureNamesFileLineAndCause(t *testing.T) {
	const table = "CREATE TABLE T (id int PRIMARY KEY, d date)\nGO\n"
	for text, want := range map[string]string{
		table + "INSERT T (id) VALUES (1)\nINSERT T (id) VALUES (1)\nDROP TABLE U": "my.sql line 4: Violation of PRIMARY KEY",
		table + "INSERT T VALUES (1, '31/1/2024')":                                 "month first",
		table + "SELECT CAST('2024-01-31 10:00:00.1234567' AS datetime)":           "at most three fractional digits",
		table + "CREATE TRIGGER g ON T\nINSTEAD OF INSERT AS RETURN":               "my.sql line 4: The stand-in cannot run INSTEAD OF",
		table + "GRANT EXECUTE TO app\nINSERT T (id) VALUES (1)":                   "my.sql line 3: The stand-in cannot run GRANT",
		table + "CREATE VIEW V AS SELECT id FROM U":                                "my.sql line 3: Invalid object name 'U'",
		table + "PRINT 'caf\xe9'":                                                  "my.sql line 3: this is neither UTF-8",
		table + "PRINT 'open\nGO\n":                                                "my.sql line 3: a string",
		table + ":setvar a b":                                                      "my.sql line 3: the sandbox cannot run the SQLCMD command :setvar",
		table + "BEGIN TRAN":                                                       "my.sql ends inside a transaction",
		"P\x00R\x00":                                                               "my.sql line 1: this is neither UTF-8",
		"CREATE\u00a0TABLE T (id int)":                                             "no-break spaces",
		"-- nothing\nGO\n":                                                         "my.sql holds no statement",
		"USE master\n" + table:                                                     "in master",
	} {
		if _, err := start(t).init(text); !errors.Is(err, fault.ErrSettings) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestOnlyInitCreatesTheDatabaseThatAScriptUses(t *testing.T) {
	f := start(t)
	if database, err := f.init("/* a table */ USE [My]] Shop]\nGO\nCREATE TABLE T (id int)"); err != nil || database.Name != "My] Shop" {
		t.Errorf("got %q, %v", database.Name, err)
	}
	for _, text := range []string{"USE Other", "CREATE PROCEDURE p AS RETURN"} {
		if f.run(text) == nil {
			t.Errorf("%s passed", text)
		}
	}
}

// disguise relays one connection to a stand-in, and changes the version that it gives.
func disguise(t *testing.T, serverURL string) string {
	u, err := url.Parse(serverURL)
	must(t, err)
	server, err := net.Dial("tcp", u.Host)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() { _, _ = io.Copy(server, client) }()
		own, other := value.AppendUTF16(nil, engine.Version), value.AppendUTF16(nil, strings.ToUpper(engine.Version))
		for reply := make([]byte, 4096); err == nil; {
			var n int
			n, err = server.Read(reply)
			_, _ = client.Write(bytes.ReplaceAll(reply[:n], own, other))
		}
		client.Close()
	}()
	u.Host = listener.Addr().String()
	return u.String()
}

func TestOnlyASandboxIsReached(t *testing.T) {
	own := start(t).server.URL()
	for address, want := range map[string]string{
		disguise(t, own): "another server answers",
		strings.Replace(own, "sqlserver:", "postgres:", 1): "sqlserver URL",
	} {
		if _, err := sqlscript.Connect(t.Context(), address); !errors.Is(err, sqlscript.ErrNoSandbox) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
