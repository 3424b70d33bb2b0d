package cli

import (
	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/infra/app"
	"sluice/infra/config"
	"sluice/offsets"
)

func (s *session) redriveCommand() *cobra.Command {
	var filter status.RejectFilter
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "redrive",
		Short: "Load dead letters again, once each",
		Long: `Load the pipeline's dead letters again, after the table or the settings were
mended. Each is loaded once, also if this is killed and run again. Those that are
still bad stay, with their new reason. It is safe while workers run.

The flags pick letters as those of dead-letters do. Each run of letters that
match takes a batch, which is slow where causes alternate. Run one at a time:
of two with different flags, one may pass over the other's letters, which then
wait for the next redrive.`,
		Example: `  sluice dead-letters
  sluice redrive --column price --dry-run
  sluice redrive`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkPeriod(filter.Period); err != nil {
				return err
			}
			request := handler.RedriveRequest{Filter: filter.Letters(), DryRun: dryRun}
			return s.once(cmd.Context(), config.ToLoad(), func(p *app.Pipeline) error {
				total, err := p.RedriveSome(cmd.Context(), request)
				if err != nil {
					return err
				}
				return s.reportRedrive(p.Options.Pipeline, total, request)
			})
		},
	}
	letterFlags(cmd.Flags(), &filter)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say how many would load, and how many are still bad")
	return cmd
}

func (s *session) reportRedrive(pipeline string, total offsets.Counts, request handler.RedriveRequest) error {
	report := struct {
		Pipeline string `json:"pipeline"`
		status.Counts
		DryRun bool `json:"dry_run"`
	}{pipeline, status.Counts(total), request.DryRun}
	return s.report(report, func(p *page) {
		if total.Records == 0 && request.Filter != (handler.LetterFilter{}) {
			p.line("Pipeline %q has no dead letters that match. To see those that it has, run: sluice dead-letters", pipeline)
			return
		}
		if total.Records == 0 {
			p.line("Pipeline %q has no dead letters to load.", pipeline)
			return
		}
		if request.DryRun {
			p.line("A redrive of pipeline %q would take %s: it would write %s, and %s would still be bad. This was a dry run: nothing was written.",
				pipeline, count(total.Records, "dead letter"), count(total.Rows, "row"), number(total.Rejected))
			return
		}
		p.line("Redrove the dead letters of pipeline %q: %s.", pipeline, outcome(total))
		if total.Rejected > 0 {
			p.line("To see why the rejected ones are still bad, run: sluice dead-letters")
		}
	})
}
