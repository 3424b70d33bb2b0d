package audit

import (
	"context"
	"slices"

	"sluice/handler"
	"sluice/handler/repair"
)

// Fix has the pipeline repair what is missing or repeated, and returns the audit that follows.
// A report lists only so many ranges, so it goes on for as long as the damage shrinks.
func (a *Auditor) Fix(ctx context.Context, request Request, p *handler.Pipeline, confirm handler.Confirm) (Report, error) {
	// The first round only sees an unfinished repair through, whose rows would look like damage.
	mend := repair.Request{Name: "audit"}
	for before := int64(-1); ; {
		if _, err := repair.Run(ctx, p, mend, confirm); err != nil {
			return Report{}, err
		}
		report, err := a.Run(ctx, request)
		damage := report.Missing.Count + report.Repeated.Count
		if err != nil || damage == 0 || before >= 0 && damage >= before {
			return report, err
		}
		before, mend.Ranges = damage, slices.Concat(report.Missing.Ranges, report.Repeated.Ranges)
	}
}
