package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/infra/app"
	"sluice/infra/config"
)

// periodFlags adds --from and --to to a report on the past.
func periodFlags(flags *pflag.FlagSet, period *status.Period) {
	into := func(t *time.Time) func(string) error {
		return func(text string) error {
			point, err := handler.ParsePoint(text)
			if err != nil || point.Kind != handler.AtTime {
				return errors.New("it must be a TIME, such as 2031-05-06T07:08:09Z, 2031-05-06, 1935817689 or 36h")
			}
			*t = point.Time(time.Now())
			return nil
		}
	}
	flags.Func("from", "only what happened at or after this `TIME`", into(&period.From))
	flags.Func("to", "only what happened before this `TIME`", into(&period.To))
}

// letterFlags adds the flags that pick dead letters.
func letterFlags(flags *pflag.FlagSet, filter *status.RejectFilter) {
	periodFlags(flags, &filter.Period)
	flags.StringVar((*string)(&filter.Cause), "cause", "", "only those with this `CAUSE`, such as bad_value")
	flags.StringVar(&filter.Column, "column", "", "only those that were bad in this `COLUMN`")
}

func checkPeriod(period status.Period) error {
	if !period.To.IsZero() && !period.From.Before(period.To) {
		return usageError("--from is %s, but must be before --to, which is %s", instant(period.From), instant(period.To))
	}
	return nil
}

// view asks one pipeline's viewer for a report on a period, and writes that.
func view[Report any](ctx context.Context, s *session, period status.Period, ask func(*status.Viewer) (Report, error), draw func(*page, Report)) error {
	if err := checkPeriod(period); err != nil {
		return err
	}
	return s.onState(ctx, config.ToSteer(), func(p *app.Pipeline) error {
		report, err := app.Patiently(ctx, func() (Report, error) { return ask(p.Viewer()) })
		if err != nil {
			return err
		}
		return s.report(report, func(out *page) { draw(out, report) })
	})
}
