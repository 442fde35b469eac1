package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsnflow/lsnflow/internal/config"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/inspect/web"
)

func (a *app) uiCommand() *cobra.Command {
	var page web.Config
	command := &cobra.Command{
		Use:   "ui",
		Short: "Serve a status page for the browser",
		Long: `Serves what status shows as a page that refreshes itself, with charts, and each table's columns, parked keys and
recent events. It changes nothing, and shows no value of a row but its key. /api/status gives the JSON of status --json.
It needs Kafka, and adds whichever of the source and the destination is configured.

Only this machine can reach the page, unless --addr or --host says otherwise. Either then needs LSNFLOW_UI_PASSWORD.`,
		Example: `  lsnflow ui
  lsnflow ui --addr 127.0.0.1:9000 --every 30s
  lsnflow ui --addr :8484 --host status.example.com`,
		Args: cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) error {
			if page.Every < time.Second {
				return fault.Settings("--every takes a time of one second or more, such as 30s")
			}
			return a.serveUI(ctx, page, func(url string) { fmt.Fprintf(a.stdout, "The status page is at %s\nCtrl-C stops it.\n", url) })
		}),
	}
	command.Flags().StringVar(&page.Addr, "addr", web.DefaultAddr, "listen on `HOST:PORT`")
	command.Flags().StringSliceVar(&page.Hosts, "host", nil, "also answer to the host `NAME`, such as a proxy's; repeat it for more")
	command.Flags().DurationVar(&page.Every, "every", web.DefaultEvery, "pause this long between two looks at the servers")
	return command
}

// serveUI calls listening with the page's address, and serves until ctx ends.
func (a *app) serveUI(ctx context.Context, page web.Config, listening func(url string)) error {
	if err := a.settings.Require(config.Kafka); err != nil {
		return err
	}
	page.Password, page.Survey, page.Logger = a.settings.UIPassword, a.survey, a.logger
	server, err := web.Listen(page)
	if err != nil {
		return err
	}
	listening(server.URL())
	return server.Serve(ctx)
}
