package e2e

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/inspect/verify"
)

// verifyTable runs verify on a pipeline of one table, and returns that table's report.
func (p *pipeline) verifyTable(exitCode int, args ...string) *verify.TableReport {
	p.t.Helper()
	return p.onlyReport(p.run(exitCode, append([]string{"verify", "--json"}, args...)...).stdout.Bytes())
}

func (p *pipeline) onlyReport(output []byte) *verify.TableReport {
	p.t.Helper()
	var report verify.Report
	if err := json.Unmarshal(output, &report); err != nil || len(report.Tables) != 1 {
		p.t.Fatalf("want the report of one table, got %s (%v)", output, err)
	}
	return report.Tables[0]
}

// expectDifferences checks that a report has just these, written as "differing 7 in v,note", and nothing unjudged.
func (p *pipeline) expectDifferences(report *verify.TableReport, want ...string) {
	p.t.Helper()
	var got []string
	for _, d := range report.Differences {
		text := fmt.Sprintf("%s %s", d.Kind, strings.Join(d.Key, "|"))
		if len(d.Columns) > 0 {
			text += " in " + strings.Join(d.Columns, ",")
		}
		got = append(got, text)
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) || report.Wrong() != int64(len(want)) || report.Unjudged > 0 || report.Unfinished != "" {
		p.t.Fatalf("want %q, got:\n%s", want, report.Text())
	}
}

func (p *pipeline) expectUnjudged(report *verify.TableReport, rows int64, reason string) {
	p.t.Helper()
	if report.Verdict != verify.Incomplete || report.Unjudged != rows || !strings.Contains(report.Text(), reason) {
		p.t.Fatalf("want %d rows unjudged because of %q, got:\n%s", rows, reason, report.Text())
	}
}

// doubleRows fills dbo.T, which has the row with id 1, up to id count. others are its other columns.
func (p *pipeline) doubleRows(others string, count int) {
	p.t.Helper()
	for have := 1; have < count; have *= 2 {
		p.exec(fmt.Sprintf("INSERT dbo.T SELECT id + %d, %s FROM dbo.T WHERE id <= %d", have, others, count-have))
	}
}

// writeSteadily updates, deletes and restores the odd rows of dbo.T, a few of them all the time, until stop is called.
func (p *pipeline) writeSteadily(rows int) (stop func() (transactions int)) {
	ctx, cancel := context.WithCancel(p.t.Context())
	done := make(chan int, 1)
	go func() {
		random, count := rand.New(rand.NewPCG(1, 2)), 0
		for pace := time.Tick(10 * time.Millisecond); ctx.Err() == nil; count++ {
			odd := func(among int) int { return 1 + 2*random.IntN(among/2) }
			_, err := p.source.ExecContext(p.t.Context(), fmt.Sprintf(`BEGIN TRANSACTION;
				UPDATE dbo.T SET v = v + 1 WHERE id = %d; UPDATE dbo.T SET v = v + 1 WHERE id = %d; DELETE dbo.T WHERE id = %d;
				DELETE dbo.T WHERE id = %[4]d; INSERT dbo.T VALUES (%[4]d, %d, N'written'); COMMIT`, odd(10), odd(rows), odd(rows), odd(rows+100), count))
			if err != nil && ctx.Err() == nil {
				p.t.Errorf("write to the source: %v", err)
			}
			<-pace
		}
		done <- count
	}()
	stop = sync.OnceValue(func() int {
		cancel()
		return <-done
	})
	p.t.Cleanup(func() { stop() })
	return stop
}

// commandWithin returns lsnflow under the pipeline's settings, not yet started. It is killed at the limit, or when the test ends.
func (p *pipeline) commandWithin(limit time.Duration, args ...string) *exec.Cmd {
	p.t.Helper()
	path, err := binary()
	p.must(err)
	ctx, cancel := context.WithTimeout(p.t.Context(), limit)
	command := exec.CommandContext(ctx, path, args...)
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LSNFLOW_") })
	command.Env, command.Stderr = append(command.Env, p.environment...), p.t.Output()
	p.t.Cleanup(func() {
		cancel()
		_ = command.Wait()
	})
	return command
}

// verifyWithin is verifyTable for a large table, and for any exit code.
func (p *pipeline) verifyWithin(limit time.Duration, args ...string) (*verify.TableReport, int) {
	p.t.Helper()
	command := p.commandWithin(limit, append([]string{"verify", "--json"}, args...)...)
	began := time.Now()
	output, _ := command.Output() // the exit code says it all
	report := p.onlyReport(output)
	p.t.Logf("verify %s took %s: %s", strings.Join(args, " "), time.Since(began).Round(time.Millisecond), report.Text())
	return report, command.ProcessState.ExitCode()
}

// LSNFLOW_TEST_VERIFY_ROWS sets the size of the table.
func TestVerifyFindsJustThePlantedDifferencesUnderSteadyWrites(t *testing.T) {
	t.Parallel()
	rows := 5000
	if text := os.Getenv("LSNFLOW_TEST_VERIFY_ROWS"); text != "" {
		var err error
		if rows, err = strconv.Atoi(text); err != nil || rows < 1000 {
			t.Fatalf("LSNFLOW_TEST_VERIFY_ROWS is %q; give a number from 1000", text)
		}
	}
	limit := patience + time.Duration(rows)*time.Millisecond
	onEachDestination(t, func(t *testing.T, p *pipeline) {
		p.exec("CREATE TABLE dbo.T (id int PRIMARY KEY, v int, note nvarchar(100))", "INSERT dbo.T VALUES (1, 0, N'a line of text of about the usual length')")
		p.doubleRows("v, note", rows)
		p.exec("EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'T', @role_name = NULL")
		p.startProducer()
		p.startConsumer()
		stopWriting := p.writeSteadily(rows)
		awaitStreaming := func(holds string) {
			t.Helper()
			for deadline := time.Now().Add(limit); ; time.Sleep(100 * time.Millisecond) {
				err := p.withDestination("T", func(db *sql.DB, name string) error {
					return db.QueryRowContext(t.Context(), "SELECT 1 FROM "+name+" WHERE "+holds).Scan(new(int))
				})
				if err == nil {
					if at := p.storedCheckpoint(); at.Cut.Consistent && len(at.Positions) > 0 && at.Positions[0].Phase == destination.Streaming {
						return
					}
				}
				if t.Failed() || time.Now().After(deadline) {
					t.Fatalf("gave up waiting for the destination: %v", err)
				}
			}
		}
		awaitStreaming("id = 2")
		p.expectConsistent(true)

		// The even rows are left alone at the source, so nothing heals them by chance.
		middle, last := rows/4*2, rows/2*2
		p.execAtDestination("T", fmt.Sprintf("UPDATE {table} SET v = -1 WHERE id IN (2, %d)", middle))
		p.execAtDestination("T", fmt.Sprintf("UPDATE {table} SET v = NULL, note = 'x' WHERE id = %d", last))
		p.execAtDestination("T", fmt.Sprintf("DELETE FROM {table} WHERE id IN (4, %d)", last-2))
		p.execAtDestination("T", fmt.Sprintf("INSERT INTO {table} (id, v) VALUES (0, 0), (%d, 0)", 2*rows))
		planted := []string{"differing 2 in v", fmt.Sprintf("differing %d in v", middle), fmt.Sprintf("differing %d in v,note", last),
			"missing 4", fmt.Sprintf("missing %d", last-2), "extra 0", fmt.Sprintf("extra %d", 2*rows)}
		expect := func(exitCode int, want []string, args ...string) {
			t.Helper()
			report, got := p.verifyWithin(limit, args...)
			if p.expectDifferences(report, want...); got != exitCode {
				t.Fatalf("exit code %d, want %d", got, exitCode)
			}
		}
		expect(3, planted)
		expect(0, planted, "--repair")
		awaitStreaming("id = 4")
		p.expectConsistent(false)
		expect(0, nil)
		p.expectConsistent(true)
		t.Logf("%d transactions were written meanwhile", stopWriting())
	})
}

func TestVerifyJudgesChangedRowsAsOfAStoppedConsumer(t *testing.T) {
	t.Parallel()
	for _, consistency := range []string{"transaction", "key"} {
		t.Run(consistency, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, testenv.SQLite(t)).with("CONSISTENCY=" + consistency)
			p.create("T", "id int PRIMARY KEY, v int", idRows("%d, 0", 1, 9)...)
			p.sync()
			p.exec("UPDATE dbo.T SET v = 1 WHERE id = 9")
			p.sync()
			p.exec("UPDATE dbo.T SET v = 1 WHERE id <= 2", "DELETE dbo.T WHERE id IN (3, 4)", "INSERT dbo.T VALUES (10, 0)",
				"UPDATE dbo.T SET v = 2 WHERE id <= 2", "UPDATE dbo.T SET id = 11 WHERE id = 5")
			report := p.verifyTable(0)
			if p.expectDifferences(report); report.InFlight != 7 {
				t.Fatalf("want 7 rows in flight, got %s", report.Text())
			}

			p.execAtDestination("T", "UPDATE {table} SET v = 7 WHERE id IN (1, 3)")
			p.execAtDestination("T", "UPDATE {table} SET v = 0 WHERE id = 9") // as if an update had been lost
			want := []string{"differing 1 in v", "differing 3 in v", "differing 9 in v"}
			if consistency == "transaction" {
				p.execAtDestination("T", "UPDATE {table} SET v = 1 WHERE id = 2") // right only for a later LSN
				want = append(want, "differing 2 in v")
				p.publish()
			}
			p.expectDifferences(p.verifyTable(3), want...)
		})
	}
}

func TestVerifyMatchesKeysByTheirBytes(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(t *testing.T, p *pipeline) {
		p.allowStringKeys()
		p.exec(`CREATE TABLE dbo.T (id int NOT NULL, code varchar(9) NOT NULL, tag uniqueidentifier NOT NULL, day date NOT NULL,
			price decimal(9,2) NOT NULL, at datetime NOT NULL, raw varbinary(4) NOT NULL, flag bit, ratio real, wide float, clock time(3),
			exact datetime2(7), zoned datetimeoffset(3), cash money, padded nchar(3), body nvarchar(max), PRIMARY KEY (code, tag, day, price, at, raw, id))`,
			`INSERT dbo.T VALUES (1, 'a', '00000001-0000-0000-0000-0000000000FF', '2026-01-05', 1.5, '2026-01-05T09:00:00.003', 0x01, 1, 0.1, 0.1,
			'09:00:00.5', '2026-01-05T09:00:00.1234567', '2026-01-05T09:00:00+05:30', 1.25, N'é', N'客户')`)
		// More rows than a page of keys, all with one prefix, and then others that the servers order differently.
		p.doubleRows("code, tag, day, price, at, raw, flag, ratio, wide, clock, exact, zoned, cash, padded, body", 4200)
		const rest = "'FF000000-0000-0000-0000-000000000001', '2026-01-06', -2, '2026-01-05T09:00:00.007', 0x"
		p.exec("INSERT dbo.T (id, code, tag, day, price, at, raw) VALUES (1, 'B', "+rest+"), (2, 'a', "+rest+"), (3, 'c', "+rest+")",
			"EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'T', @role_name = NULL")
		p.sync()
		p.execAtDestination("T", "UPDATE {table} SET code = 'C' WHERE code = 'c'")
		p.execAtDestination("T", "UPDATE {table} SET code = 'B ' WHERE code = 'B'")
		const key = "|FF000000-0000-0000-0000-000000000001|2026-01-06|-2.00|2026-01-05T09:00:00.007|0x|"
		report := p.verifyTable(0, "--repair")
		p.expectDifferences(report, "missing c"+key+"3", "extra C"+key+"3", "missing B"+key+"1", "extra B "+key+"1")
		p.sync()
		p.expectDifferences(p.verifyTable(0))
	})
}

func TestVerifyReadsATableWithoutAnIndex(t *testing.T) {
	t.Parallel()
	onEachDestination(t, func(t *testing.T, p *pipeline) {
		if strings.HasPrefix(p.settings().DestURL, "postgres") {
			p.execAtDestination("T", "CREATE SCHEMA dbo")
		}
		p.execAtDestination("T", "CREATE TABLE {table} (id bigint, v bigint, own int)")
		p.create("T", "id int PRIMARY KEY, v tinyint", idRows("%d, 0", 1, 5)...)
		p.sync()
		p.expectDifferences(p.verifyTable(0))
		p.execAtDestination("T", "INSERT INTO {table} (id, v) VALUES (1, 0), (9, 0), (9, 0), (NULL, 0), (5000000000, 0)")
		p.execAtDestination("T", "UPDATE {table} SET v = 256, own = 1 WHERE id = 2")
		p.execAtDestination("T", "DELETE FROM {table} WHERE id = 3")
		manual := []string{"duplicated 1", "extra NULL", "extra 5000000000"}
		p.expectDifferences(p.verifyTable(3, "--repair"), append(manual, "extra 9", "differing 2 in v", "missing 3")...)
		p.sync()
		p.expectDifferences(p.verifyTable(3), manual...)
		p.run(3, "verify").expectMessage("--rebuild")
	})
}

func TestVerifyReportsKeysAndColumnsButNoOtherValue(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t))
	p.run(3, "verify").expectMessage("published nothing")
	p.create("T", "id int PRIMARY KEY, secret nvarchar(20), unread int", idRows("%d, N'hunter2', 0", 1, 4)...)
	p.create("Other", "id int PRIMARY KEY", "1")
	p.with("EXCLUDE_COLUMNS=dbo.T.unread").sync()
	p.execAtDestination("T", "UPDATE {table} SET secret = 'hunter3'")
	p.execAtDestination("T", "INSERT INTO {table} (id) VALUES (-5000000000)")

	done := p.run(3, "verify", "--list", "2")
	want := `dbo.Other: equal (1 row)
dbo.T: different (4 rows, 1 extra, 4 differing)
  extra       (id=-5000000000); no repair can remove it
  differing   (id=1) in secret
  and         3 more; --list raises the number that are named
Total: 2 tables (1 equal, 1 different), 5 rows (5 wrong)
`
	if got := done.stdout.String(); got != want || strings.Contains(done.stderr.String(), "hunter") {
		t.Errorf("got:\n%s%s\nwant:\n%s", got, &done.stderr, want)
	}
	p.expectDifferences(p.verifyTable(0, "other"))
	p.expectDifferences(p.with("EXCLUDE_TABLES=T").verifyTable(0))
	p.run(2, "verify", "dbo.Nothing").expectMessage("dbo.Nothing")
	p.execAtDestination("Other", "DROP TABLE {table}")
	if report := p.verifyTable(3, "other", "--repair"); report.Verdict != verify.Different || !strings.Contains(report.Problem, "--rebuild dbo.Other") {
		t.Errorf("want the remedy for a dropped table, got %s", report.Text())
	}
}

func TestVerifySaysWhatIsOnItsWayInsteadOfRaisingAnAlarm(t *testing.T) {
	t.Parallel()
	for _, consistency := range []string{"transaction", "key"} {
		t.Run(consistency, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, testenv.SQLite(t)).with("CONSISTENCY=" + consistency)
			p.create("T", "id int PRIMARY KEY, v int", idRows("%d, 0", 1, 20)...)
			stop := p.with("LOAD_ROWS_PER_SECOND=1").startProducer()
			p.awaitRecords("T", 1)
			stop()
			p.expectUnjudged(p.verifyTable(1), 0, "being loaded")
			p.expectUnjudged(p.verifyTable(1, "--repair"), 0, "being loaded")
			p.publish()
			p.expectUnjudged(p.verifyTable(1), 0, "has not begun")
			if _, err := os.Stat(strings.TrimPrefix(p.settings().DestURL, "sqlite:")); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("verify created the destination: %v", err)
			}
			p.sync()

			p.execAtDestination("T", "UPDATE {table} SET id = 99 WHERE id = 1")
			p.expectDifferences(p.verifyTable(0, "--repair"), "missing 1", "extra 99")
			p.expectUnjudged(p.verifyTable(1), 2, "waiting for the producer")
			p.publish()
			p.expectUnjudged(p.verifyTable(1), 2, "waiting for the consumer")
			p.sync()
			p.expectDifferences(p.verifyTable(0))

			p.exec("ALTER TABLE dbo.T ALTER COLUMN v bigint")
			p.expectUnjudged(p.verifyTable(1), 0, "definition has changed")
			p.publish()
			p.expectUnjudged(p.verifyTable(1), 0, "definition has changed")
			p.sync()
			p.run(0, "resync", "dbo.T")
			p.expectUnjudged(p.verifyTable(1), 0, "resync is waiting")
		})
	}
}

func TestVerifyRaisesNoAlarmWhereTheHistoryIsIncomplete(t *testing.T) {
	t.Parallel()
	p := newPipelineFrom(t, testenv.StandIn(t).URL(), testenv.SQLite(t))
	p.exec("EXEC sys.sp_cdc_enable_db")
	p.create("T", "id int PRIMARY KEY, v int", idRows("%d, 0", 1, 5)...)
	p.sync()
	p.exec("EXEC sys.sp_cdc_stop_job", "UPDATE dbo.T SET v = 1 WHERE id = 1")
	p.expectUnjudged(p.verifyTable(1, "--wait", "100ms"), 1, "capture has not reached")

	p.exec("EXEC sys.sp_cdc_start_job", "UPDATE dbo.T SET v = 1 WHERE id = 2")
	p.publish()
	p.purge("dbo_T")
	p.expectUnjudged(p.verifyTable(1), 1, "waiting for the consumer")

	p.exec("UPDATE dbo.T SET v = 1 WHERE id = 3", "UPDATE dbo.T SET v = 1 WHERE id = 4")
	p.purge("dbo_T")
	p.expectUnjudged(p.verifyTable(3), 0, "lsnflow resync dbo.T")
	p.run(0, "resync", "dbo.T")
	p.expectUnjudged(p.verifyTable(1), 0, "resync is waiting")
}

func TestVerifyNamesACapturedTableThatIsNotPublished(t *testing.T) {
	t.Parallel()
	p := newCopied(t)
	p.create("Late", idAndValue, "1, 0")
	p.run(1, "verify").expectOutput("dbo.T: equal", "dbo.Late: incomplete", "does not publish it")
	p.expectUnjudged(p.verifyTable(1, "Late"), 0, "does not publish it")
	p.with("EXCLUDE_TABLES=Late").run(0, "verify")

	p.execAtDestination("T", "DELETE FROM {table} WHERE id = 1")
	p.run(1, "verify", "--repair").expectOutput("1 queued for repair").expectMessage("unrepaired")
}

func TestVerifyBlamesMissingRightsAndNotTheDestination(t *testing.T) {
	t.Parallel()
	admin, _ := newEmbedded(t, testenv.SQLite(t))
	admin.create("T", "id int PRIMARY KEY, card varchar(9)", "1, '4111'")
	admin.sync()
	p, login := admin.asNewLogin()
	admin.exec("CREATE USER "+login+" FOR LOGIN "+login, "GRANT VIEW DATABASE STATE TO "+login)
	refused := p.run(3, "verify", "--json")
	if refused.expectMessage("schema cdc"); refused.stdout.Len() > 0 {
		t.Errorf("a verdict without the right to read: %s", &refused.stdout)
	}
	admin.exec("GRANT SELECT ON SCHEMA::cdc TO " + login)
	p.expectUnjudged(p.verifyTable(3), 0, "grant it SELECT")
	admin.exec("GRANT SELECT ON dbo.T TO "+login, "ALTER TABLE dbo.T ALTER COLUMN card ADD MASKED WITH (FUNCTION = 'default()')")
	p.expectUnjudged(p.verifyTable(3, "--repair"), 0, "dbo.T.card; GRANT UNMASK")
	admin.exec("GRANT UNMASK TO " + login)
	p.expectDifferences(p.verifyTable(0))
}

func TestVerifyDoesNotJudgeByAReplicaThatIsBehindTheDestination(t *testing.T) {
	t.Parallel()
	for _, consistency := range []string{"transaction", "key"} {
		t.Run(consistency, func(t *testing.T) {
			t.Parallel()
			p, servers := newEmbedded(t, testenv.SQLite(t))
			p.set("CONSISTENCY=" + consistency)
			p.create("T", idAndValue, "1, 0")
			p.sync()
			replayed := p.producerState().LSN
			p.exec("UPDATE dbo.T SET v = 5")
			p.sync()
			servers.SQLServer.SetReadOnly(true)
			p.execAtDestination("T", "UPDATE {table} SET v = 6")
			if report, _ := p.verifyWithin(patience, "--wait", "0"); report.Unfinished != "" || report.Differing+report.Unjudged != 1 {
				t.Errorf("a replica that is as far as the destination was waited for: %s", report.Text())
			}
			p.execAtDestination("T", "UPDATE {table} SET v = 5")

			// The replica has neither the update nor its entry.
			servers.SQLServer.SetReadOnly(false)
			p.exec("EXEC sys.sp_cdc_stop_job", "UPDATE dbo.T SET v = 0", fmt.Sprintf("DELETE cdc.lsn_time_mapping WHERE start_lsn > 0x%X", replayed[:]))
			servers.SQLServer.SetReadOnly(true)
			p.expectUnjudged(p.verifyTable(1, "--wait", "100ms"), 0, "replica that has not reached")
		})
	}
}

func TestVerifyMarksParkedRows(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, testenv.SQLite(t)).with("ON_REJECT=park", "ON_OVERSIZE=park", "MAX_EVENT_BYTES=4000")
	p.execAtDestination("T", "CREATE TABLE {table} (id INTEGER PRIMARY KEY, note TEXT CHECK (note <> 'refused'))")
	p.create("T", "id int PRIMARY KEY, note varchar(8000)", "1, 'refused'", "2, '"+strings.Repeat("x", 5000)+"'", "3, 'fine'", "4, 'fine'")
	p.sync()
	p.execAtDestination("T", "DELETE FROM {table} WHERE id = 3")
	report := p.verifyTable(3)
	p.expectDifferences(report, "missing 1", "missing 2", "missing 3")
	for _, d := range report.Differences {
		if d.Parked != (d.Key[0] != "3") {
			t.Errorf("row %s: parked is %t", d.Key, d.Parked)
		}
	}
}
