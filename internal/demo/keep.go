package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lsnflow/lsnflow/consumer"
	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/retry"
	"github.com/lsnflow/lsnflow/producer"
)

const trafficInterval = 500 * time.Millisecond

// keep runs both workers, the status page and a trickle of changes until ctx ends.
func (d *demo) keep(ctx context.Context) error {
	if err := d.configure(d.method.keptOptions); err != nil {
		return err
	}
	envFile := filepath.Join(d.folder, "demo.env")
	if err := os.WriteFile(envFile, []byte(config.FormatEnvFile(d.environment)), 0o600); err != nil {
		return err
	}
	fmt.Fprint(d.Out, "\nThe workers now run, and customers come, go and get raises. Ctrl-C stops it all. In another terminal:\n\n")
	for _, try := range [][2]string{
		{"See each stage's position and lag.", "status"},
		{"Watch the events arrive in Kafka.", "tail dbo.Customer"},
		{"Read the changes at the source, old values included.", "changes dbo.Customer --from " + time.Now().UTC().Add(time.Second).Format(time.RFC3339)},
		{"Compare the two ends, row by row, while the writes go on.", "verify"},
		{"Check the setup.", "doctor"},
	} {
		if d.polls() && strings.HasPrefix(try[1], "changes") {
			continue // only CDC keeps them
		}
		fmt.Fprintf(d.Out, "   # %s\n   %s %s --env-file %s\n\n", try[0], shellWord(d.Program), try[1], shellWord(envFile))
	}

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := producer.Run(running, d.producer)
		return err
	})
	group.Go(func() error {
		_, err := consumer.Run(running, d.consumer)
		return err
	})
	group.Go(func() error { return d.traffic(running) })
	group.Go(func() error {
		return d.ServePage(running, d.settings, d.rules, func(url string) { fmt.Fprintf(d.Out, "The status page is at %s\n", url) })
	})
	return group.Wait()
}

// shellWord quotes a path that holds a space, in the one way that the shells of every system share.
func shellWord(path string) string {
	if strings.Contains(path, " ") {
		return `"` + path + `"`
	}
	return path
}

func (d *demo) traffic(ctx context.Context) error {
	for turn := 1; retry.Sleep(ctx, trafficInterval) == nil; turn++ {
		id := firstCustomers + newCustomers + turn
		statements := append(insertCustomers(id, 1),
			fmt.Sprintf("UPDATE dbo.Customer SET YearlyIncome = YearlyIncome + 500 WHERE Id = %d", id-1))
		if turn%4 == 0 {
			statements = append(statements, fmt.Sprintf("DELETE dbo.Customer WHERE Id = %d", id-2))
		}
		if err := d.exec(ctx, statements...); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}
