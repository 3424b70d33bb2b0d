package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sluice/infra/app"
)

func (s *session) shutdownCommand() *cobra.Command {
	return s.steering(&cobra.Command{
		Use:   "shutdown",
		Short: "Make workers finish their batches and exit",
		Long: `Make running workers finish their batches and exit 0. Workers that start later
are not affected: to hold those too, use pause.`,
		Example: "  sluice shutdown --table analytics.events",
	}, func(ctx context.Context, p *app.Pipeline) error { return p.Shutdown(ctx) },
		"The workers of pipeline %q finish their batches and exit.")
}
