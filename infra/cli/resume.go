package cli

import (
	"github.com/spf13/cobra"

	"sluice/handler"
)

func (s *session) resumeCommand() *cobra.Command {
	return s.steering(&cobra.Command{
		Use:     "resume",
		Short:   "Undo a pause",
		Long:    `Let a paused pipeline go on from where it stopped.`,
		Example: "  sluice resume --table analytics.events",
	}, (*handler.Pipeline).Resume, "Pipeline %q is not paused.")
}
