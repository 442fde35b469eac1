//go:build unix

// Command campaign runs lsnflow's workers against real servers under a seeded schedule of faults, and checks that
// nothing is lost, repeated or torn. docs/internals/fault-campaign.md describes the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	transactionMode = "transaction"
	keyMode         = "key"
	bothModes       = "both"
)

type options struct {
	kind   sourceKind
	faults int
	seed   uint64
	mode   string
	// disturbances are those that -disturb names. picked is false if it was left at its default.
	disturbances []disturbance
	picked       bool
	binary       string
	json         bool
	keep         bool
}

func main() {
	o := options{kind: standInKind}
	flag.Func("source", "the source's `kind`: sqlserver (the stand-in, and the default), mysql or mariadb", func(name string) (err error) {
		o.kind, err = pickSource(name)
		return err
	})
	flag.IntVar(&o.faults, "faults", 300, "inject at least this many faults")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the schedule and the transactions")
	flag.StringVar(&o.mode, "mode", bothModes, "the destination's consistency: transaction, key, or both in turn")
	o.disturbances = allDisturbances
	flag.Func("disturb", "the disturbances to run, each in every consistency: none, or a `list` of "+disturbanceChoices(), func(list string) (err error) {
		o.picked = true
		o.disturbances, err = pickDisturbances(list)
		return err
	})
	flag.StringVar(&o.binary, "binary", "", "run the lsnflow at this `path`, and build none")
	flag.BoolVar(&o.json, "json", false, "print the report as JSON")
	flag.BoolVar(&o.keep, "keep", false, "keep the logs of a run that passes, too")
	flag.Parse()
	if flag.NArg() > 0 || o.faults < 0 || (o.mode != transactionMode && o.mode != keyMode && o.mode != bothModes) {
		fmt.Fprintln(os.Stderr, "campaign takes no arguments; -faults must be 0 or more, and -mode one of transaction, key and both")
		os.Exit(2)
	}
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	// The servers must be stopped even if the terminal or the reader of the output has gone.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "campaign failed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	dir, err := os.MkdirTemp("", "lsnflow-campaign-")
	if err != nil {
		return err
	}
	// PostgreSQL may run as another user.
	if err := os.Chmod(dir, 0o711); err != nil {
		return err
	}
	began := time.Now()
	c := newCampaign(o, dir)
	err = c.run(ctx)
	r := c.tally.finish(time.Since(began), err)
	if o.json {
		err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(r))
	} else {
		r.print(os.Stdout)
	}
	if err != nil || o.keep {
		log.Printf("the logs are in %s", dir)
		return err
	}
	return os.RemoveAll(dir)
}
