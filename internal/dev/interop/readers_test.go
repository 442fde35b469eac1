package interop

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/producer"
	"github.com/lsnflow/lsnflow/schema"
)

// sample is a column, a T-SQL literal, and what docs/reference/events.md says that an Avro library reads for it.
type sample struct{ declaration, literal, want string }

func samples(mode schema.Mode) []sample {
	precise := sample{"datetime2(7)", "'9999-12-31T23:59:59.9999999'", "9999-12-31T23:59:59.9999999"}
	if mode == schema.Debezium {
		precise = sample{"datetime2(7)", "'1970-01-01T00:00:01.0000001'", "1000000100"}
	}
	return []sample{
		precise,
		{"bit", "1", "true"},
		{"tinyint", "255", "255"},
		{"smallint", "-32768", "-32768"},
		{"int DEFAULT 7", "NULL", "null"},
		{"bigint", "-9223372036854775808", "-9223372036854775808"},
		{"real", "1.5", "1.5"},
		{"float", "1.7976931348623157e308", "1.7976931348623157e308"},
		{"decimal(38, 10)", "-9999999999999999999999999999.9999999999", "-9999999999999999999999999999.9999999999"},
		{"decimal(9, 2) NOT NULL DEFAULT 1.28", "0.01", "0.01"},
		{"money", "922337203685477.5807", "922337203685477.5807"},
		{"char(4)", "'é'", "é   "},
		{"nvarchar(max)", `N'客户 "😀"'`, `客户 "😀"`},
		{"text", "'old'", "old"},
		{"xml", "'<a/>'", "<a/>"},
		{"uniqueidentifier", "'00112233-4455-6677-8899-aabbccddeeff'", "00112233-4455-6677-8899-AABBCCDDEEFF"},
		{"varbinary(9)", "0x00FF80", "0x00ff80"},
		{"date", "'0001-01-01'", "-719162"},
		{"time(3)", "'00:00:01.002'", "1002"},
		{"time(6)", "'00:00:01.000002'", "1000002"},
		{"time(7)", "'00:00:01.0000002'", "1000000200"},
		{"smalldatetime", "'1970-01-01T00:01:00'", "60000"},
		{"datetime", "'1969-12-31T23:59:59.997'", "-3"},
		{"datetime2(6)", "'1970-01-01T00:00:01.000002'", "1000002"},
		{"datetimeoffset", "'2020-03-01T08:05:00.25+05:30'", "2020-03-01T08:05:00.25+05:30"},
	}
}

// published is a topic with a load, an aborted record, an insert, a new column with its load, an update and a delete.
type published struct {
	producer.Config
	topic   string
	samples []sample
}

func publish(t *testing.T, mode schema.Mode) published {
	t.Helper()
	p := published{samples: samples(mode), Config: producer.Config{
		SourceURL: testenv.StandIn(t).URL(), Pipeline: testenv.Name(t) + "-1", Topic: "{pipeline}.{table}", SchemaMode: mode,
		Kafka: producer.Kafka{Brokers: testenv.Kafka(t), RegistryURL: testenv.Registry(t)},
		Once:  true, Logger: slog.New(slog.DiscardHandler),
	}}
	p.topic = p.Pipeline + ".T"
	source, err := sql.Open("sqlserver", p.SourceURL)
	must(t, err)
	defer source.Close()
	commit := func(batches ...string) {
		for _, batch := range batches {
			_, err := source.ExecContext(t.Context(), batch)
			must(t, err)
		}
		_, err := producer.Run(t.Context(), p.Config)
		must(t, err)
	}
	var columns, values string
	for i, s := range p.samples {
		columns, values = fmt.Sprintf("%s, c%d %s", columns, i, s.declaration), values+", "+s.literal
	}
	const enable = "EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'T', @role_name = NULL, @capture_instance = "
	commit("EXEC sys.sp_cdc_enable_db", "CREATE TABLE T (id int PRIMARY KEY"+columns+")", "INSERT T VALUES (1"+values+")", enable+"N'first'")
	p.abortRecord(t)
	commit("INSERT T VALUES (2" + values + ")")
	commit("ALTER TABLE T ADD [客 1] int", enable+"N'second'")
	commit("UPDATE T SET [客 1] = 5 WHERE id = 2", "DELETE T WHERE id = 1")
	return p
}

// abortRecord leaves what a killed producer would, which a reader must never see.
func (p published) abortRecord(t *testing.T) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(p.Kafka.Brokers...), kgo.TransactionalID(p.Pipeline+".aborted"))
	must(t, err)
	defer client.Close()
	must(t, client.BeginTransaction())
	must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: p.topic, Key: []byte("aborted"), Value: []byte("aborted")}).FirstErr())
	must(t, client.EndTransaction(t.Context(), kgo.TryAbort))
}

// firstLines runs a reader until it has printed count lines.
func (p published) firstLines(t *testing.T, count int, program []string, subject string) (lines []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	c := exec.CommandContext(ctx, program[0], slices.Concat(program[1:], []string{strings.Join(p.Kafka.Brokers, ","), p.Kafka.RegistryURL, subject})...)
	c.Stderr = &stderr
	stdout, err := c.StdoutPipe()
	must(t, err)
	must(t, c.Start())
	for scanner := bufio.NewScanner(stdout); len(lines) < count && scanner.Scan(); {
		lines = append(lines, scanner.Text())
	}
	cancel()
	_ = c.Wait() // it was killed, or the count shows that it failed
	if len(lines) < count {
		t.Fatalf("%d lines, want %d:\n%s\n%s", len(lines), count, strings.Join(lines, "\n"), &stderr)
	}
	return lines
}

// matches allows for the two programs' ways of printing: Java's bytes are a character each, and Python's are hex.
func (s sample) matches(printed json.RawMessage) bool {
	got := string(printed)
	if strings.HasPrefix(got, `"`) && json.Unmarshal(printed, &got) != nil {
		return false
	}
	if digits, isBinary := strings.CutPrefix(s.want, "0x"); isBinary {
		var raw []byte
		for _, r := range got {
			raw = append(raw, byte(r))
		}
		return got == digits || fmt.Sprintf("%x", raw) == digits
	}
	if want, isNumber := new(big.Rat).SetString(s.want); isNumber {
		number, ok := new(big.Rat).SetString(got)
		return ok && number.Cmp(want) == 0
	}
	return got == s.want
}

func (p published) checkJSON(t *testing.T, program []string) {
	t.Helper()
	want := []string{"r 1 ", "c 2 ", "r 1 null", "r 2 null", "u 2 5", "d 1 ", "tombstone 1 "}
	for n, line := range p.firstLines(t, len(want), program, p.topic) {
		var change struct {
			Key   struct{ ID int }
			Op    string
			After map[string]json.RawMessage
		}
		must(t, json.Unmarshal([]byte(line), &change))
		if got := fmt.Sprintf("%s %d %s", change.Op, change.Key.ID, change.After["_x5BA2__x0020_1"]); got != want[n] || (n < 5) != (change.After != nil) {
			t.Errorf("got %s, want %q", line, want[n])
		}
		for i, s := range p.samples {
			if got := change.After[fmt.Sprintf("c%d", i)]; change.After != nil && !s.matches(got) {
				t.Errorf("%s: %s reads as %s, want %s", want[n], s.declaration, got, s.want)
			}
		}
	}
}

func (p published) checkGo(t *testing.T, program []string) {
	t.Helper()
	want := []string{
		`r dbo.T id="1" `, `c dbo.T id="2" `, `r dbo.T id="1" `, `r dbo.T id="2" `, `u dbo.T id="2" `, `d dbo.T id="1" `, "consistent at 0",
	}
	for n, line := range p.firstLines(t, len(want), program, p.Pipeline) {
		if !strings.HasPrefix(line, want[n]) || (n < 6 && !strings.Contains(line, `="922337203685477.5807"`)) {
			t.Errorf("got %s, want %q and the row", line, want[n])
		}
	}
}

func TestTheExampleProgramsReadBothModes(t *testing.T) {
	requireOptIn(t)
	inGo := []string{filepath.Join(t.TempDir(), "example.exe")}
	run(t, "", "go", "build", "-buildvcs=false", "-o", inGo[0], examples+"go")
	inJava, inPython := java(t, examples+"java/ReadEvents.java"), python(t, examples+"python/read_events.py")
	for name, mode := range map[string]schema.Mode{"lossless": schema.Lossless, "debezium": schema.Debezium} {
		t.Run(name, func(t *testing.T) {
			p := publish(t, mode)
			t.Run("go", func(t *testing.T) { p.checkGo(t, inGo) })
			t.Run("java", func(t *testing.T) { p.checkJSON(t, inJava) })
			t.Run("python", func(t *testing.T) { p.checkJSON(t, inPython) })
		})
	}
}
