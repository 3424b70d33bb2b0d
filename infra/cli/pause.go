package cli

import (
	"github.com/spf13/cobra"

	"sluice/handler"
)

func (s *session) pauseCommand() *cobra.Command {
	return s.steering(&cobra.Command{
		Use:   "pause",
		Short: "Stop planning batches, and wait for the pending ones",
		Long: `Stop new batches, and return once the pending ones have finished. That makes it
the step before an upgrade of ClickHouse. The pause outlives restarts. Given all
of a worker's settings, it finishes the batches that a dead worker left.`,
		Example: "  sluice pause --table analytics.events",
	}, (*handler.Pipeline).Pause, "Pipeline %q is paused, and no batch is pending. To go on, run: sluice resume")
}
