package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sluice/infra/app"
)

func (s *session) restartCommand() *cobra.Command {
	return s.steering(&cobra.Command{
		Use:   "restart",
		Short: "Make workers reconnect and read their settings again",
		Long: `Make running workers finish their batches, close every connection, read their
secrets and schemas again, and go on. Their processes do not exit.`,
		Example: "  sluice restart --table analytics.events",
	}, func(ctx context.Context, p *app.Pipeline) error { return p.Restart(ctx) },
		"The workers of pipeline %q restart within seconds.")
}
