package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/handler/tidy"
	"sluice/infra/app"
	"sluice/infra/config"
)

func (s *session) forgetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forget",
		Short: "Remove a pipeline's state and dead letters",
		Long: `Remove a pipeline that is no longer used: its offsets and its dead letters. Its
rows and its history stay. It shows what it will do, and asks.

Stop its workers first, and take it out of any definitions: a worker of that name
starts anew, at SLUICE_START. It needs the DSN, and the table or the pipeline's
name. Given the brokers too, it refuses while workers run, and frees the group.`,
		Example: "  sluice forget --pipeline shop.old_orders --kafka-brokers localhost:9092",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return s.onState(cmd.Context(), config.ToSteer(), func(p *app.Pipeline) error {
				change, err := s.forget(cmd.Context(), p)
				if err != nil {
					return err
				}
				return s.reportChange(change, true)
			})
		},
	}
}

// forget tells a pipeline that is gone, as after a run that was killed at its end, from a name that never was one.
func (s *session) forget(ctx context.Context, p *app.Pipeline) (handler.Change, error) {
	change, err := tidy.Forget(ctx, p.Pipeline, s.confirm(ctx))
	if !is[*handler.ConfigError](err) {
		return change, err
	}
	now, statusErr := p.Viewer().Status(ctx)
	past, historyErr := p.Viewer().History(ctx, status.Filter{}, 1)
	if statusErr != nil || historyErr != nil || now.State != status.New || len(past.Entries) == 0 {
		return change, err
	}
	return handler.Change{Summary: fmt.Sprintf("Pipeline %q has no state any more. Only its history is left.", p.Options.Pipeline)}, nil
}
