package app

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/coerce"
	"sluice/handler"
	"sluice/handler/preview"
	"sluice/infra/clickhouse"
)

// doctorSample is the number of messages that a checkup reads.
const doctorSample = 1000

// checkMessages says where the last messages and the table fail to meet. It only
// warns, since a worker would run all the same.
func (p *Pipeline) checkMessages(ctx context.Context) clickhouse.Finding {
	job := preview.Preview{Topics: p.Options.Topics, Kafka: p.Kafka, Codec: p.Codec, Server: p.DB.Preview(), Now: p.Runtime.Now()}
	report, err := Patiently(ctx, func() (preview.Report, error) {
		return job.Run(ctx, preview.Request{From: handler.Point{Kind: handler.Latest}, Sample: doctorSample})
	})
	f := clickhouse.Finding{Check: "messages", Level: clickhouse.Warning}
	if err != nil {
		f.Message = fmt.Sprintf("the last messages could not be tried: %v", err)
		return f
	}
	// A column with a DEFAULT, and no field like it, is most likely meant to take that.
	doubtful := func(column coerce.Gap) bool { return !column.HasDefault || column.Near != "" }
	if report.Rejected+len(report.Gaps.Fields)+len(report.Losses) == 0 && !slices.ContainsFunc(report.Gaps.Columns, doubtful) {
		f.Level = clickhouse.OK
	}
	lines := []string{fmt.Sprintf("the last messages (%d) give %d rows, and %d would be rejected", report.Records, report.Rows, report.Rejected)}
	if report.Filtered > 0 && report.Rows == 0 {
		f.Level, lines = clickhouse.Warning, append(lines, "SLUICE_MATCH takes none of them; check its paths and values with: sluice preview")
	}
	for _, loss := range report.Losses {
		lines = append(lines, fmt.Sprintf("in the column %q, %s (values: %d)", loss.Column, loss.Kind.Advice(), loss.Values))
	}
	for _, note := range report.Schemas {
		if lines = append(lines, note.Text); note.Warning {
			f.Level = clickhouse.Warning
		}
	}
	f.Message = strings.Join(append(lines, report.Gaps.Sentences()...), "\n")
	return f
}
