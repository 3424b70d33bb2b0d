package cli

import (
	"github.com/spf13/cobra"

	"sluice/handler"
)

func (s *session) shutdownCommand() *cobra.Command {
	return s.steering(&cobra.Command{
		Use:   "shutdown",
		Short: "Make workers finish their batches and exit",
		Long: `Make running workers finish their batches and exit 0. Workers that start later
are not affected: to hold those too, use pause.`,
		Example: "  sluice shutdown --table analytics.events",
	}, (*handler.Pipeline).Shutdown, "The workers of pipeline %q finish their batches and exit.")
}
