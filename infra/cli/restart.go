package cli

import (
	"github.com/spf13/cobra"

	"sluice/handler"
)

func (s *session) restartCommand() *cobra.Command {
	return s.steering(&cobra.Command{
		Use:   "restart",
		Short: "Make workers reconnect and read their settings again",
		Long: `Make running workers finish their batches, close every connection, read their
secrets and schemas again, and go on. Their processes do not exit.`,
		Example: "  sluice restart --table analytics.events",
	}, (*handler.Pipeline).Restart, "The workers of pipeline %q restart within seconds.")
}
