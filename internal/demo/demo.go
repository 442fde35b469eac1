// Package demo tells the story of an incremental load on embedded servers, with the code that produce and
// consume run, and checks how it ends.
package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "github.com/microsoft/go-mssqldb" // registers the driver "sqlserver"
	_ "modernc.org/sqlite"              // registers the driver "sqlite"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/destination/dialects"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/sandbox"
	"github.com/lsnflow/lsnflow/producer"
)

const (
	firstCustomers = 500
	newCustomers   = 18_000
	raises         = 10
	departures     = 10
)

// Config configures Run.
type Config struct {
	// Out gets the story.
	Out io.Writer
	// Logger gets the workers' logs.
	Logger *slog.Logger
	// Keep leaves the workers running, with traffic and the status page, until the context ends.
	Keep bool
	// Program is how the user runs lsnflow, for the commands that Keep suggests.
	Program string
	// Capture is the method to show. The zero value is CDC.
	Capture rules.Method
	// Enable does what the command of that name does.
	Enable func(ctx context.Context, sourceURL string, tables match.List, set *rules.Set, done func(what string)) error
	// ServePage does what the command ui does, for Keep.
	ServePage func(ctx context.Context, settings *config.Settings, set *rules.Set, listening func(url string)) error
}

type demo struct {
	Config
	method      method
	settings    *config.Settings
	rules       *rules.Set
	steps       int
	folder      string
	environment []string
	producer    producer.Config
	consumer    consumer.Config
	source      *sql.DB
	destination *sql.DB
}

// Environment returns the settings that reach a sandbox, as NAME=value entries.
func Environment(servers *sandbox.Sandbox) []string {
	return []string{
		"LSNFLOW_SOURCE_URL=" + servers.SourceURL,
		"LSNFLOW_KAFKA_BROKERS=" + strings.Join(servers.Brokers, ","),
		"LSNFLOW_REGISTRY_URL=" + servers.RegistryURL,
	}
}

// Run runs the demo, and fails if the destination ever differs from the source. It leaves nothing behind.
func Run(ctx context.Context, c Config) error {
	began := time.Now()
	d := &demo{Config: c}
	if err := d.chooseMethod(); err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "lsnflow-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	servers, err := sandbox.Start()
	if err != nil {
		return err
	}
	defer servers.Close()

	d.folder = folder
	d.environment = append(Environment(servers), "LSNFLOW_DEST_URL=sqlite:"+d.destinationPath(), "LSNFLOW_CONFIG="+d.tableFilePath())
	if err := d.configure(d.method.options); err != nil {
		return err
	}
	if d.source, err = sql.Open("sqlserver", servers.SourceURL); err != nil {
		return err
	}
	defer d.source.Close()
	if d.destination, err = sql.Open("sqlite", d.destinationPath()); err != nil {
		return err
	}
	defer d.destination.Close()

	fmt.Fprintln(d.Out, "SQL Server stand-in -> produce -> Kafka (Avro) -> consume -> SQLite, all in this process")
	for _, step := range []func(context.Context) error{d.create, d.load, d.change, d.catchUp, d.showEvents, d.check} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	fmt.Fprintf(d.Out, "\nDone in %.1f s.\n", time.Since(began).Seconds())
	if c.Keep {
		return d.keep(ctx)
	}
	fmt.Fprintln(d.Out, "`lsnflow demo --keep` leaves the pipeline running, with its status page, for you to try things on.")
	return nil
}

func (d *demo) destinationPath() string { return filepath.Join(d.folder, "destination.db") }

// configure reads the settings, with these options in the table's entry.
func (d *demo) configure(options string) error {
	if err := d.writeTableFile(options); err != nil {
		return err
	}
	settings, err := config.Load(d.environment, "")
	if err != nil {
		return err
	}
	d.settings = settings
	var rulesErr, producerErr, consumerErr error
	d.rules, rulesErr = settings.Rules()
	d.producer, producerErr = settings.Producer()
	d.consumer, consumerErr = settings.Consumer()
	d.producer.Logger, d.consumer.Logger = slog.New(withoutSlowReads{d.Logger.Handler()}), d.Logger
	return errors.Join(rulesErr, producerErr, consumerErr)
}

func (d *demo) step(title string) {
	d.steps++
	fmt.Fprintf(d.Out, "\n%d. %s\n", d.steps, title)
}

func (d *demo) say(label, format string, args ...any) {
	fmt.Fprintf(d.Out, "   %-18s %s\n", label, fmt.Sprintf(format, args...))
}

func (d *demo) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := d.source.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("change the source: %w", err)
		}
	}
	return nil
}

func (d *demo) create(ctx context.Context) error {
	d.step("A customer table " + d.method.gets)
	if err := d.exec(ctx, fmt.Sprintf(createCustomers, d.method.column)); err != nil {
		return err
	}
	if err := d.exec(ctx, insertCustomers(1, firstCustomers)...); err != nil {
		return err
	}
	d.say("dbo.Customer", "%d generated rows, which no capture has seen", firstCustomers)
	if d.polls() {
		d.say("table file", "%s", d.entry(d.method.options))
	}
	tables, err := match.Tables("demo", []string{"dbo.Customer"})
	if err != nil {
		return err
	}
	return d.Enable(ctx, d.producer.SourceURL, tables, d.rules, func(what string) { d.say("enable", "%s", what) })
}

func (d *demo) load(ctx context.Context) error {
	d.step("The first run loads the table")
	if err := d.sync(ctx); err != nil {
		return err
	}
	return d.compare(ctx)
}

func (d *demo) change(ctx context.Context) error {
	d.step("Business goes on at the source")
	if err := d.exec(ctx, insertCustomers(firstCustomers+1, newCustomers)...); err != nil {
		return err
	}
	d.say("INSERT", "%d new customers", newCustomers)
	if err := d.exec(ctx, fmt.Sprintf("UPDATE dbo.Customer SET YearlyIncome = YearlyIncome + 2500 WHERE Id <= %d", raises)); err != nil {
		return err
	}
	d.say("UPDATE", "%d get a raise", raises)
	if err := d.exec(ctx, fmt.Sprintf("DELETE dbo.Customer WHERE Id > 110 AND Id <= %d", 110+departures)); err != nil {
		return err
	}
	d.say("DELETE", "%d leave", departures)
	return nil
}

func (d *demo) catchUp(ctx context.Context) error {
	d.step("The second run carries only the changes")
	d.say("changes", "%s", d.method.finds)
	if err := d.showCheckpoint(ctx, "checkpoint before"); err != nil {
		return err
	}
	if err := d.sync(ctx); err != nil {
		return err
	}
	return d.showCheckpoint(ctx, "checkpoint after")
}

func (d *demo) check(ctx context.Context) error {
	d.step("Both ends are read and compared, value by value")
	return d.compare(ctx)
}

// sync does what a scheduler would: produce --once, then consume --once.
func (d *demo) sync(ctx context.Context) error {
	produce, consume := d.producer, d.consumer
	produce.Once, consume.Once = true, true

	began := time.Now()
	published, err := producer.Run(ctx, produce)
	if err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	d.say("produce --once", "%d loaded, %d created, %d updated, %d deleted (%.1f s)",
		published.Loaded, published.Creates, published.Updates, published.Deletes, time.Since(began).Seconds())

	began = time.Now()
	applied, err := consumer.Run(ctx, consume)
	if err != nil {
		return fmt.Errorf("consume: %w", err)
	}
	d.say("consume --once", "%d events applied (%.1f s)", applied.Events, time.Since(began).Seconds())
	return nil
}

// showCheckpoint reads the position that the destination keeps beside its rows.
func (d *demo) showCheckpoint(ctx context.Context, label string) error {
	store, err := dialects.Open(ctx, d.consumer.DestURL, destination.Config{Pipeline: d.consumer.Pipeline})
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	checkpoint, err := store.Checkpoint(ctx)
	if err != nil {
		return err
	}
	if d.polls() {
		d.say(label, "cut %d", checkpoint.Cut.Number)
	} else {
		d.say(label, "cut %d, LSN %s", checkpoint.Cut.Number, checkpoint.Cut.LSN)
	}
	return nil
}
