package handler

import (
	"fmt"
	"log/slog"
	"slices"

	"sluice/coerce"
	"sluice/offsets"
)

// valueLog tells, once each, how a worker's messages and its table fail to meet.
type valueLog struct {
	coverage coerce.Coverage
	schemas  coerce.SchemaWatch
	gaps     []string
	losses   map[coerce.Loss]bool
}

// describe adds to a batch's report what became of its values.
func (v *valueLog) describe(report *BatchReport, result *coerce.Result, log *slog.Logger) {
	report.Losses = result.Losses
	for _, loss := range result.Losses {
		if kind := (coerce.Loss{Column: loss.Column, Kind: loss.Kind}); !v.losses[kind] {
			if v.losses == nil {
				v.losses = map[coerce.Loss]bool{}
			}
			v.losses[kind] = true
			log.Warn(loss.Kind.Advice()+". From here on, sluice_inexact_values_total counts it", "column", loss.Column, "values", loss.Values)
		}
	}
	if !v.coverage.Add(result) {
		return
	}
	report.Gaps = new(v.coverage.Gaps())
	gaps := report.Gaps.Sentences()
	for _, gap := range gaps {
		if !slices.Contains(v.gaps, gap) {
			log.Warn(gap)
		}
	}
	v.gaps = gaps
}

// reportSchemas tells of the schemas that a batch was the first to have. The result is
// nil for a batch that this worker did not decode.
func (s *settler) reportSchemas(result *coerce.Result) {
	if result == nil {
		return
	}
	for _, note := range s.values.schemas.Review(*result) {
		s.Log.Warn(note.Text, "topic", note.Topic)
		if !note.Warning {
			s.register.Note(offsets.EntrySchema, fmt.Sprintf("in %s, %s", note.Topic, note.Text))
		}
	}
}
