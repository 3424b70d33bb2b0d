package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sluice/infra/app"
)

func (s *session) resumeCommand() *cobra.Command {
	return s.steering(&cobra.Command{
		Use:     "resume",
		Short:   "Undo a pause",
		Long:    `Let a paused pipeline go on from where it stopped.`,
		Example: "  sluice resume --table analytics.events",
	}, func(ctx context.Context, p *app.Pipeline) error { return p.Resume(ctx) },
		"Pipeline %q is not paused.")
}
