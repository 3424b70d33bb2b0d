package cli

import (
	"github.com/spf13/cobra"

	"sluice/handler/status"
	"sluice/infra/app"
	"sluice/infra/config"
	"sluice/offsets"
)

func (s *session) redriveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "redrive",
		Short: "Load dead letters again, once each",
		Long: `Load the pipeline's dead letters again, after the table or the settings were
mended. Each is loaded once, also if this is killed and run again. Those that are
still bad stay, with their new reason. It is safe while workers run.`,
		Example: `  sluice dead-letters
  sluice redrive`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return s.once(cmd.Context(), config.ToLoad(), func(p *app.Pipeline) error {
				total, err := p.Redrive(cmd.Context())
				if err != nil {
					return err
				}
				return s.reportRedrive(p.Options.Pipeline, total)
			})
		},
	}
}

func (s *session) reportRedrive(pipeline string, total offsets.Counts) error {
	report := struct {
		Pipeline string `json:"pipeline"`
		status.Counts
	}{pipeline, status.Counts(total)}
	return s.report(report, func(p *page) {
		if total.Records == 0 {
			p.line("Pipeline %q has no dead letters to load.", pipeline)
			return
		}
		p.line("Redrove the dead letters of pipeline %q: %s.", pipeline, outcome(total))
		if total.Rejected > 0 {
			p.line("To see why the rejected ones are still bad, run: sluice dead-letters")
		}
	})
}
