// Bench measures lsnflow on Apache Kafka and PostgreSQL, which it starts, and checks the result of every run.
// docs/internals/performance.md gives the method. It needs Linux, Java, Maven and PostgreSQL's server programs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lsnflow/lsnflow/internal/dev/mysqld"
)

// options are the command line's.
type options struct {
	groups                   string
	changes, repeats         int
	factor, huge             int
	delayTime                time.Duration
	tables                   int
	polledRows, comparedRows int
	largeRows, capMiB        int
	source                   string
	sourceChanges            int
	binlogRows               int
	mysqlProgram             string
	binary, directory        string
	json                     bool
}

// group is a set of figures that come from the same runs.
type group struct {
	name    string
	measure func(*lab, context.Context) error
}

// groups has startup and tables last, because their thousands of topics stay in the broker.
var groups = []group{
	{"inserts", (*lab).measureInserts},
	{"guids", (*lab).measureGUIDs},
	{"history", (*lab).measureHistory},
	{"mix", (*lab).measureMix},
	{"sink", (*lab).measureSink},
	{"pipeline", (*lab).measurePipeline},
	{"delay", (*lab).measureDelay},
	{"statements", (*lab).measureStatements},
	{"methods", (*lab).measureMethods},
	{"connector", (*lab).measureConnector},
	{"envelope", (*lab).measureEnvelope},
	{"binlog", (*lab).measureBinlog},
	{"spread", (*lab).measureSpread},
	{"documents", (*lab).measureDocuments},
	{"larger", (*lab).measureLarger},
	{"transaction", (*lab).measureTransaction},
	{"remedies", (*lab).measureRemedies},
	{"codecs", (*lab).measureCodecs},
	{"readers", (*lab).measureReaders},
	{"far", (*lab).measureFar},
	{"startup", (*lab).measureStartup},
	{"tables", (*lab).measureTables},
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch os.Getenv(roleVariable) {
	case serveRole:
		err = serve(ctx)
	case linkRole:
		err = serveLink(ctx)
	case scanRole:
		err = scan(ctx)
	default:
		err = run(ctx, parseOptions())
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func groupNames() []string {
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	return names
}

func parseOptions() (o options) {
	flag.StringVar(&o.groups, "figures", strings.Join(groupNames(), ","), "the groups of figures to measure")
	flag.IntVar(&o.changes, "changes", 1_000_000, "changes in each run of inserts, guids, history, mix, sink and pipeline, a multiple of 1000")
	flag.IntVar(&o.repeats, "repeats", 3, "runs of each of those, and of a long comparison, of which the median counts")
	flag.IntVar(&o.factor, "factor", 10, "how many times the changes larger has")
	flag.IntVar(&o.huge, "transaction-rows", 5_000_000, "rows in the one transaction, a multiple of 1000")
	flag.DurationVar(&o.delayTime, "delay-time", 20*time.Second, "how long delay and methods write for")
	flag.IntVar(&o.tables, "tables", 2000, "tables in startup and tables, which also run a tenth of them")
	flag.IntVar(&o.polledRows, "polled-rows", 100_000, "rows in the table on which methods counts the source's work, a multiple of 1000")
	flag.IntVar(&o.comparedRows, "compared-rows", 2_000_000, "rows in the long comparisons of methods, a multiple of 2000")
	flag.IntVar(&o.largeRows, "large-rows", 200, "rows of 2.5 MB in remedies, which also runs a tenth of them")
	flag.IntVar(&o.capMiB, "cap-mib", 192, "the resident size at which remedies, codecs and tables kill a command")
	flag.StringVar(&o.source, "source", "", "for connector: the `URL` of a SQL Server in which to create a database")
	flag.IntVar(&o.sourceChanges, "source-changes", 100_000, "changes in each run of connector and in envelope, a multiple of 1000")
	flag.IntVar(&o.binlogRows, "binlog-rows", 1_000_000, "rows in the one transaction of binlog, a multiple of 1000")
	flag.StringVar(&o.mysqlProgram, "mysqld", os.Getenv(mysqld.ProgramVariable("mysql")),
		"MySQL's server `program`, instead of the one that deploy/local-services.sh fetches")
	flag.StringVar(&o.binary, "binary", "", "measure this lsnflow, instead of building one")
	flag.StringVar(&o.directory, "services", "", "use the set that deploy/local-services.sh runs in this `directory`, instead of a new one")
	flag.BoolVar(&o.json, "json", false, "print one JSON object")
	flag.Parse()
	return o
}

func (o options) validate() error {
	for name := range strings.SplitSeq(o.groups, ",") {
		if !slices.Contains(groupNames(), name) {
			return fmt.Errorf("--figures: no group %q; choose from %s", name, strings.Join(groupNames(), ", "))
		}
	}
	for _, size := range []int{o.changes, o.huge, o.sourceChanges, o.polledRows, o.binlogRows} {
		if size <= 0 || size%numbers != 0 {
			return fmt.Errorf("the size %d is not a positive multiple of %d", size, numbers)
		}
	}
	if o.polledRows < 3*numbers || o.comparedRows < 2*o.polledRows || o.comparedRows%(2*numbers) != 0 {
		return errors.New("--polled-rows takes 3000 or more, and --compared-rows a multiple of 2000 that is at least twice that")
	}
	if o.repeats < 1 || o.factor < 1 || o.tables < 10 || o.largeRows < 20 || o.delayTime < time.Second {
		return errors.New("--repeats and --factor take 1 or more, --tables 10 or more, --large-rows 20 or more, and --delay-time 1s or more")
	}
	return nil
}

// run prints what was measured even if a later group fails.
func run(ctx context.Context, o options) error {
	if err := o.validate(); err != nil {
		return err
	}
	l := &lab{options: o}
	defer l.close()
	if err := l.open(ctx); err != nil {
		return err
	}
	var failures []error
	for _, g := range groups {
		if !slices.Contains(strings.Split(o.groups, ","), g.name) || ctx.Err() != nil {
			continue
		}
		log.Println("measuring", g.name)
		if err := g.measure(l, ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", g.name, err))
		}
	}
	return errors.Join(append(failures, l.report.print(os.Stdout, o.json))...)
}
