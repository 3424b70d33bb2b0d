package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/infra/app"
	"sluice/infra/config"
)

// steering completes a command that can be undone, and so asks no question.
// Its summary has a place for the pipeline's name.
func (s *session) steering(cmd *cobra.Command, act func(context.Context, *app.Pipeline) error, summary string) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.Long += "\n\nIt needs only the DSN, and the table or the pipeline's name."
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return s.onState(cmd.Context(), config.ToSteer(), func(p *app.Pipeline) error {
			if err := act(cmd.Context(), p); err != nil {
				return err
			}
			return s.reportChange(handler.Change{Summary: fmt.Sprintf(summary, p.Options.Pipeline)}, true)
		})
	}
	return cmd
}

// change runs a command that asks before it acts, and reports what it did.
func (s *session) change(ctx context.Context, needs config.Needs, act func(*app.Pipeline, handler.Confirm) (handler.Change, error)) error {
	return s.once(ctx, needs, func(p *app.Pipeline) error {
		change, err := act(p, s.confirm(ctx))
		if err != nil {
			return err
		}
		return s.reportChange(change, true)
	})
}
