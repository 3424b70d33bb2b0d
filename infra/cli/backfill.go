package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/infra/app"
	"sluice/infra/config"
	"sluice/offsets"
)

const backfillFrom = "BACKFILL_FROM"

func (s *session) backfillCommand() *cobra.Command {
	var cancel bool
	cmd := &cobra.Command{
		Use:   "backfill --from TIME [--to TIME]",
		Short: "Load a range of the past once, then exit",
		Long: `Load a range once, beside the live pipeline and without disturbing it. What that
or another backfill has loaded, or holds, is left out. It exits 0 only when the
whole range is loaded.

A backfill is known by its arguments as typed, or by --name. Run again, it
resumes; after the end, it does nothing. Several copies share the work.

What a former loader had loaded before a takeover is left out too. With no --to
and no live pipeline, it loads to the end, and a later live pipeline goes on
from there, whatever its SLUICE_START. --idle-exit does not apply.

A TIME stands for each partition's first record at or after it, so adjoining
ranges meet exactly, even where timestamps are out of order.

A TIME is RFC 3339, a date, epoch seconds or milliseconds, or a span back from
now (36h, 7d). The flags are also variables: SLUICE_BACKFILL_FROM, and so on.`,
		Example: `  sluice backfill --from 7d --dry-run
  sluice backfill --from 2031-05-01 --to 2031-05-06 --rate-limit 50000
  sluice backfill --from 2031-05-01 --to 2031-05-06 --cancel`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cancel {
				return s.cancelBackfill(cmd.Context())
			}
			return s.backfill(cmd.Context())
		},
	}
	flags := cmd.Flags()
	s.bind(flags, "from", backfillFrom, "start at this `TIME`, or at earliest")
	s.bind(flags, "to", "BACKFILL_TO", "end before this `TIME`, or at latest (default: where the live pipeline began)")
	s.bind(flags, "name", "BACKFILL_NAME", "keep progress under this `NAME` (default: the range, as typed)")
	s.bind(flags, "again", "BACKFILL_AGAIN", "load also what is loaded already, a second time")
	s.bind(flags, "dry-run", "BACKFILL_DRY_RUN", "show what would be loaded, and write nothing")
	s.bind(flags, "rate-limit", "RATE_LIMIT", "read at most this many records a second, in each copy")
	flags.BoolVar(&cancel, "cancel", false, "give up what this backfill has not loaded yet")
	return cmd
}

// wantsBackfill is true for any of a backfill's settings, so that one with its
// start left out by mistake fails, and does not turn into a live load.
func (s *session) wantsBackfill() bool {
	settings, _ := s.sources.Load(nil)
	return s.sources.Has(backfillFrom) || settings.Backfill != config.Backfill{}
}

func backfillRequest(settings *config.Settings) handler.BackfillRequest {
	b := settings.Backfill
	return handler.BackfillRequest{From: b.From.Point, To: b.To.Point, Name: b.Name, Again: b.Again, DryRun: b.DryRun}
}

func (s *session) cancelBackfill(ctx context.Context) error {
	needs := append(config.ToLoad(), backfillFrom+"|BACKFILL_NAME")
	return s.change(ctx, needs, func(p *app.Pipeline, confirm handler.Confirm) (handler.Change, error) {
		if p.Settings.Backfill.DryRun {
			return handler.Change{}, usageError("--cancel has no dry run: it shows what it would give up, and asks")
		}
		return p.CancelBackfill(ctx, backfillRequest(p.Settings), confirm)
	})
}

func (s *session) backfill(ctx context.Context) error {
	needs := append(config.ToLoad(), backfillFrom)
	settings, err := s.settings(ctx, needs)
	if err != nil {
		return err
	}
	request := backfillRequest(settings)
	run, began := s.once, time.Now()
	progress := newProgress(s.stderr, s.log, time.Now)
	if !request.DryRun {
		run, request.Progress = s.serve, progress.update
	}
	var report handler.BackfillReport
	err = run(ctx, needs, func(p *app.Pipeline) error {
		latest, err := p.Backfill(ctx, request)
		if report.Span == 0 {
			report = latest
		} else if latest.Span > 0 {
			// After a restart, only the first run knows what was left out or gone.
			report.Remaining, report.Total = latest.Remaining, latest.Total
		}
		return err
	})
	progress.end()
	if err != nil && report.Span == 0 {
		return err
	}
	summary := summarise(report, request.DryRun, err == nil, time.Since(began))
	return errors.Join(err, s.report(summary, summary.draw))
}

// backfillSummary is a backfill's closing report.
type backfillSummary struct {
	Name     string `json:"name"`
	DryRun   bool   `json:"dry_run"`
	Complete bool   `json:"complete"`
	Resumed  bool   `json:"resumed"`
	// Todo is what was left when this run began.
	Todo      []offsets.Range `json:"todo"`
	LeftOut   []offsets.Range `json:"left_out"`
	Gone      []offsets.Range `json:"gone"`
	Span      int64           `json:"span"`
	Remaining int64           `json:"remaining"`
	// Total sums all runs and copies.
	Total   status.Counts `json:"total"`
	Seconds float64       `json:"seconds"`
}

func summarise(r handler.BackfillReport, dryRun, succeeded bool, took time.Duration) backfillSummary {
	list := func(ranges []offsets.Range) []offsets.Range { return append([]offsets.Range{}, ranges...) }
	return backfillSummary{
		Name: r.Name, DryRun: dryRun, Complete: succeeded && r.Remaining == 0, Resumed: r.Resumed,
		Todo: list(r.Todo), LeftOut: list(r.LeftOut), Gone: list(r.Gone),
		Span: r.Span, Remaining: r.Remaining, Total: status.Counts(r.Total), Seconds: took.Round(time.Millisecond).Seconds(),
	}
}

func (b backfillSummary) draw(p *page) {
	switch {
	case b.DryRun:
		p.line("Backfill %q would load %s. This was a dry run: nothing was written.", b.Name, count(b.Remaining, "offset"))
		p.ranges("To load", b.Todo)
	case !b.Complete:
		p.line("Backfill %q is not complete: %s of %s are left. Run it again to go on.", b.Name, number(b.Remaining), count(b.Span, "offset"))
	case b.Resumed && len(b.Todo) == 0:
		p.line("Backfill %q was complete already: nothing was loaded.", b.Name)
	case b.Span == 0:
		p.line("Backfill %q is complete: its range holds nothing to load.", b.Name)
	default:
		p.line("Backfill %q is complete: %s. This run took %s.", b.Name, count(b.Span, "offset"), span(seconds(b.Seconds)))
	}
	if b.Total.Records > 0 {
		p.line("In all its runs: %s.", outcome(offsets.Counts(b.Total)))
	}
	if b.Total.Rejected > 0 {
		p.line("To see the rejects, run: sluice dead-letters")
	}
	p.ranges("Left out, as the live pipeline or another backfill has loaded or holds them", b.LeftOut)
	p.ranges("Gone, as retention has deleted them (the range may have begun there)", b.Gone)
}
