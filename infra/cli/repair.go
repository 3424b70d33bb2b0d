package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/handler/repair"
	"sluice/handler/status"
	"sluice/infra/app"
	"sluice/infra/config"
)

func (s *session) reloadCommand() *cobra.Command {
	var from, to string
	cmd := &cobra.Command{
		Use:   "reload --from WHERE [--to WHERE]",
		Short: "Replace a range's rows with what its messages give now",
		Long: `Load a range of the topics again, after a mapping or a transform was mended, and
then remove its old rows, from the table and from its views' targets. A row stays
unless Kafka could give its record back.

It shows what it will do to each table and asks, or refuses where it cannot keep
one right. It is safe while workers run. If it is stopped, run it again with the
same arguments: until then, some rows are there twice.

Restart the workers with the new settings first. Rows from before the table had
position columns cannot be found: keep their offsets out with --from.`,
		Example: `  sluice reload --from 2031-05-06T03:00 --to 2031-05-06T09:30
  sluice reload --from earliest --rate-limit 50000 --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if from == "" {
				return usageError("a reload needs --from, which is earliest or a TIME")
			}
			span, err := auditRequest(from, to, nil, time.Now())
			if err != nil {
				return err
			}
			request := repair.Request{Name: fmt.Sprintf("reload from %s to %s", from, cmp.Or(to, "latest")), From: span.From, To: span.To}
			return s.once(cmd.Context(), config.ToLoad(), func(p *app.Pipeline) error {
				done, err := repair.Run(cmd.Context(), p.Pipeline, request, s.announce(cmd.Context()))
				if err != nil {
					return err
				}
				return s.reportReload(done)
			})
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "start at earliest, or at this `TIME`")
	cmd.Flags().StringVar(&to, "to", "latest", "end before this `TIME`, or where the pipeline is now")
	return cmd
}

// announce is confirm for a change that takes long, and so is shown before it begins even with --yes.
func (s *session) announce(ctx context.Context) handler.Confirm {
	return func(change handler.Change) error {
		switch {
		case !s.yes:
			return s.confirm(ctx)(change)
		case s.json:
			s.log.Info(change.Summary)
			return nil
		}
		return s.reportChange(change, false)
	}
}

func (s *session) reportReload(done repair.Report) error {
	report := struct {
		repair.Report
		Total status.Counts `json:"total"`
	}{done, status.Counts(done.Total)}
	return s.report(report, func(p *page) {
		if done.Span == 0 {
			p.line("The pipeline has loaded nothing of that range that Kafka still has, so nothing was changed.")
			return
		}
		p.line("Reloaded %s: %s.", count(done.Span, "offset"), outcome(done.Total))
		if done.Kept > 0 {
			p.line("%s kept their old rows: Kafka no longer has their records, or their batch was given up.", count(done.Kept, "offset"))
		}
		if done.Total.Rejected > 0 {
			p.line("The rejected messages have dead letters in place of their rows. To see why, run: sluice dead-letters")
		}
	})
}
