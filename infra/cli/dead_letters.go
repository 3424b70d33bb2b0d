package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sluice/handler/status"
	"sluice/handler/tidy"
	"sluice/infra/app"
	"sluice/infra/config"
)

// The bounds keep the server's sample, and the report, small.
const (
	mostSamples     = 1000
	mostSampleBytes = 1 << 20
)

func (s *session) deadLettersCommand() *cobra.Command {
	var filter status.RejectFilter
	var discard bool
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "Group the rejected messages by reason, with samples",
		Long: `Group a pipeline's dead letters by cause and column, the largest group first,
each with its latest samples. Those that a redrive has loaded are left out. The
whole messages are in the table sluice_dead_letters.

With --discard it says how many match, asks, and gives those up: no redrive loads
them, no audit misses them, and the history has an entry for it. A reload or a
reset over one tries its record again, and opens the letter if it is still bad.`,
		Example: `  sluice dead-letters --from 1h
  sluice dead-letters --column price --samples 20 --json
  sluice dead-letters --cause malformed --to 7d --discard`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if filter.Samples < 0 || filter.Samples > mostSamples {
				return usageError("--samples is %d, but must be from 0 to %d", filter.Samples, mostSamples)
			} else if filter.SampleBytes < 0 || filter.SampleBytes > mostSampleBytes {
				return usageError("--sample-bytes is %d, but must be from 0 to %d", filter.SampleBytes, mostSampleBytes)
			}
			if discard {
				return s.discard(cmd.Context(), filter)
			}
			return view(cmd.Context(), s, filter.Period, func(v *status.Viewer) (status.DeadLetters, error) {
				return v.DeadLetters(cmd.Context(), filter)
			}, drawDeadLetters)
		},
	}
	flags := cmd.Flags()
	letterFlags(flags, &filter)
	flags.BoolVar(&discard, "discard", false, "give up the letters that match, on record")
	flags.IntVar(&filter.Samples, "samples", 3, "the most samples for each group")
	flags.IntVar(&filter.SampleBytes, "sample-bytes", 200, "the most bytes of a sample's message")
	return cmd
}

func (s *session) discard(ctx context.Context, filter status.RejectFilter) error {
	if err := checkPeriod(filter.Period); err != nil {
		return err
	}
	return s.onState(ctx, config.ToSteer(), func(p *app.Pipeline) error {
		change, err := tidy.Discard(ctx, p.Pipeline, filter.Letters(), s.confirm(ctx))
		if err != nil {
			return err
		}
		return s.reportChange(change, true)
	})
}

func drawDeadLetters(p *page, letters status.DeadLetters) {
	if letters.Count == 0 {
		p.line("Pipeline %q has no dead letters that match.", letters.Pipeline)
		return
	}
	p.line("Pipeline %q has %s. Once the cause is mended, run: sluice redrive", letters.Pipeline, count(letters.Count, "dead letter"))
	for _, group := range letters.Groups {
		heading := string(group.Cause)
		if group.Column != "" {
			heading += " in column " + group.Column
		}
		p.line("")
		p.line("%s: %s, from %s to %s", heading, number(group.Count), instant(group.First), instant(group.Last))
		for _, sample := range group.Samples {
			p.line("  %s offset %d: %s", sample.Key, sample.Offset, sample.Reason)
			if int64(len(sample.Value)) < sample.ValueBytes {
				p.line("    %s… (%s)", sample.Value, count(sample.ValueBytes, "byte"))
			} else {
				p.line("    %s", sample.Value)
			}
		}
	}
}
