package audit

import (
	"slices"

	"sluice/offsets"
)

// Report is the outcome of an audit.
type Report struct {
	Pipeline string `json:"pipeline"`
	Table    string `json:"table"`
	// Checked holds the positions that were compared.
	Checked Offsets `json:"checked"`

	// Records counts the records at those positions, and Rows the rows that those
	// without a dead letter should give.
	Records int64 `json:"records"`
	Rows    int64 `json:"rows"`
	// These count the records that are as they should be. Unverified ones have rows
	// that the table cannot show: Limits says why.
	InTable      int64 `json:"in_table"`
	DeadLettered int64 `json:"dead_lettered"`
	Discarded    int64 `json:"discarded"`
	Filtered     int64 `json:"filtered"`
	Empty        int64 `json:"empty"`
	Unverified   int64 `json:"unverified"`
	// Compacted counts the records that are in the table and no longer in Kafka.
	Compacted int64 `json:"compacted"`

	// Missing records lack a row, and have no dead letter.
	Missing Offsets `json:"missing"`
	// Repeated records have a row twice, or have both rows and a dead letter.
	Repeated Offsets `json:"repeated"`
	// Unexpected rows are where there should be none: at an aborted, empty or filtered record.
	Unexpected Offsets `json:"unexpected"`

	// Skipped was given up by a reset or a resolve, Gone is no longer in Kafka, and
	// InFlight was being loaded again. None of them was checked.
	Skipped  Offsets `json:"skipped"`
	Gone     Offsets `json:"gone"`
	InFlight Offsets `json:"in_flight"`

	// TableRows is the size of a table whose rows could not be checked.
	TableRows *int64 `json:"table_rows,omitempty"`
	// Limits says, in sentences, what this audit could not check.
	Limits []string `json:"limits"`
}

func newReport(pipeline string) Report {
	r := Report{Pipeline: pipeline, Limits: []string{}}
	for _, set := range []*Offsets{&r.Checked, &r.Missing, &r.Repeated, &r.Unexpected, &r.Skipped, &r.Gone, &r.InFlight} {
		set.Ranges = []offsets.Range{}
	}
	return r
}

// Differs reports whether the table and the dead letters differ from Kafka.
func (r *Report) Differs() bool { return r.Missing.Count+r.Repeated.Count+r.Unexpected.Count > 0 }

func (r *Report) limit(sentence string) {
	if !slices.Contains(r.Limits, sentence) {
		r.Limits = append(r.Limits, sentence)
	}
}

// Offsets counts some offsets, and lists the first MaxRanges runs of them.
type Offsets struct {
	Count  int64           `json:"count"`
	Ranges []offsets.Range `json:"ranges"`
}

// MaxRanges bounds a report, whatever the damage.
const MaxRanges = 10_000

func (o *Offsets) add(key offsets.Key, intervals ...offsets.Interval) {
	for _, i := range intervals {
		o.Count += i.Len()
		switch last := len(o.Ranges) - 1; {
		case i.Len() == 0:
		case last >= 0 && o.Ranges[last].Key == key && o.Ranges[last].End == i.Start:
			o.Ranges[last].End = i.End
		case len(o.Ranges) < MaxRanges:
			o.Ranges = append(o.Ranges, offsets.Range{Key: key, Interval: i})
		}
	}
}
