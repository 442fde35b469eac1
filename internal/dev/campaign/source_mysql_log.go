//go:build unix

package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
)

// tickComment goes before a statement, whose text the binlog keeps beside its rows.
func tickComment(tick int) string { return fmt.Sprintf("/* tick %d */ ", tick) }

var (
	commentedTick = regexp.MustCompile(`/\* tick (\d+) \*/`)
	committedXID  = regexp.MustCompile(`^XA COMMIT X'(\w+)'`)
)

// committed reads the primary's whole binlog as the server prints it, so none of lsnflow's decoding has a part in that.
func (p *pair) committed(ctx context.Context) ([]committed, error) {
	var (
		files   []string
		listing logListing
	)
	err := eachText(ctx, p.db(), "SHOW BINARY LOGS", func(cells []string) error {
		files = append(files, cells[0])
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if err := eachText(ctx, p.db(), "SHOW BINLOG EVENTS IN '"+file+"'", func(cells []string) error { return listing.add(cells[2], cells[5]) }); err != nil {
			return nil, err
		}
	}
	return listing.commits, nil
}

// logListing finds the commits among a log's events.
type logListing struct {
	commits []committed
	gtids   uint64
	// tick is that of the transaction being listed, or empty if it is not the workload's.
	tick string
}

func (l *logListing) add(kind, info string) error {
	if kind == "Gtid" {
		l.gtids++
		l.tick = ""
	} else if match := commentedTick.FindStringSubmatch(info); match != nil {
		l.tick = match[1]
	} else if match := committedXID.FindStringSubmatch(info); match != nil {
		tick, err := hex.DecodeString(match[1])
		if err != nil {
			return err
		}
		return l.addCommit(string(tick))
	} else if kind == "Xid" && l.tick != "" {
		return l.addCommit(l.tick)
	}
	return nil
}

// addCommit gives the commit its LSN, which counts the GTIDs up to its own.
func (l *logListing) addCommit(text string) error {
	tick, err := strconv.Atoi(text)
	l.commits = append(l.commits, committed{tick, fmt.Sprintf("%08x:%08x:0001", l.gtids>>32, uint32(l.gtids))})
	return err
}
