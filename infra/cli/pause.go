package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sluice/infra/app"
)

func (s *session) pauseCommand() *cobra.Command {
	return s.steering(&cobra.Command{
		Use:   "pause",
		Short: "Stop planning batches, and wait for the pending ones",
		Long: `Stop new batches, and return once the pending ones have finished. That makes it
the step before an upgrade of ClickHouse. The pause outlives restarts. Given all
of a worker's settings, it finishes the batches that a dead worker left.
A paused worker with --idle-exit exits 0.`,
		Example: "  sluice pause --table analytics.events",
	}, pause, "Pipeline %q is paused, and no batch is pending. To go on, run: sluice resume")
}

func pause(ctx context.Context, p *app.Pipeline) error {
	if p.Kafka != nil && p.Target != nil && len(p.Options.Topics) > 0 {
		// A schema that is out of reach must not keep anyone from pausing.
		if err := p.OpenCodec(ctx); err != nil {
			p.Log.Warn("a batch that a dead worker left cannot be finished here", "error", err)
		}
	}
	return p.Pause(ctx)
}
