package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/infra/app"
	"sluice/infra/config"
)

// clearScreen goes to the top of the terminal, and clears it.
const clearScreen = "\x1b[H\x1b[2J"

func (s *session) statusCommand() *cobra.Command {
	var (
		all, watch bool
		every      time.Duration
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show position, lag and workers",
		Long: `Show whether a pipeline is running, idle, paused or halted, with each partition's
position, lag and worker, its pending batches, its backfills and its recent rate.
Say how fresh the table is, why records wait if they do, and who is in the group.
With no table or pipeline set, or with --all, show a line for every pipeline.

It needs only the DSN, and no worker. Lag and workers need the brokers too. It
exits 0 whatever it finds.

Lag counts up to the last stable offset. Its time is the age of the last record
loaded, or 0 when caught up, so it includes a quiet spell. A lane is the live
load, a backfill, a redrive or a repair.`,
		Example: `  sluice status --table analytics.events
  sluice status --all --watch
  sluice status --json | jq '.pipelines[].lag_records'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if every <= 0 {
				return usageError("--every is %s, but must be above 0", every)
			}
			if !watch {
				every = 0
			}
			return s.onState(cmd.Context(), config.ToList(), func(p *app.Pipeline) error {
				return s.status(cmd.Context(), p, all || p.Options.Pipeline == "", every)
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "show every pipeline in the state database")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again and again, until stopped; with --json, a line each time")
	cmd.Flags().DurationVar(&every, "every", 2*time.Second, "the time between two looks, with --watch")
	return cmd
}

// status looks once if every is 0.
func (s *session) status(ctx context.Context, p *app.Pipeline, all bool, every time.Duration) error {
	board := p.Board(all)
	defer board.Close()
	if err := board.Include(ctx, s.sources); err != nil {
		return err
	}
	if every == 0 {
		statuses, err := app.Patiently(ctx, func() ([]status.Status, error) { return board.Look(ctx) })
		if err != nil {
			return err
		}
		return s.reportStatus(statuses, all)
	}
	for {
		if err := s.watchOnce(ctx, board, all); err != nil {
			return err
		}
		if stopped := p.Runtime.Sleep(ctx, every) != nil; stopped {
			return nil
		}
	}
}

// watchOnce rides out a server that is away: that is when people watch.
func (s *session) watchOnce(ctx context.Context, board *app.Board, all bool) error {
	statuses, err := board.Look(ctx)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return nil
	case is[*handler.AwayError](err):
		s.log.Warn("the status cannot be read for now", "error", err)
		return nil
	case err != nil:
		return err
	case s.json:
	case s.live:
		fmt.Fprint(s.stdout, clearScreen)
	default:
		fmt.Fprintln(s.stdout)
	}
	return s.reportStatus(statuses, all)
}

func (s *session) reportStatus(statuses []status.Status, all bool) error {
	report := struct {
		Pipelines []status.Status `json:"pipelines"`
	}{statuses}
	return s.report(report, func(p *page) {
		if all {
			drawOverview(p, statuses)
		} else {
			drawStatus(p, statuses[0])
		}
	})
}
