package intake

import (
	"context"
	"errors"
	"fmt"

	"sluice/coerce"
	"sluice/offsets"
)

// Draft is a batch that has been read and decoded, but not planned.
type Draft struct {
	// Table and Generation are those under which it was read.
	Table, Generation uint64
	Parts             []offsets.Part
	// Given counts, for each part, the records that its source gave in its range.
	Given []int64
	// Marks has, for each part, where each of its leader epochs ends.
	Marks  map[offsets.Key]offsets.Marks
	Bytes  int64
	Result coerce.Result
	// Kept holds the records, or is nil where they were not kept.
	Kept   []coerce.Record
	Phases offsets.Phases
	// OldestMs is the lowest timestamp among the partitions' first records, or 0.
	OldestMs int64
}

// Records is the number of records in the draft's parts.
func (d *Draft) Records() (n int64) {
	for _, part := range d.Parts {
		n += part.Records
	}
	return n
}

// Keys lists the draft's partitions.
func (d *Draft) Keys() []offsets.Key { return (&offsets.Batch{Parts: d.Parts}).Keys() }

// ErrUnaccounted marks a break of the package's rule.
var ErrUnaccounted = errors.New("this is a fault in sluice, and nothing was lost: please report it, and start again")

// Check fails unless each record that was given became rows, a reject or a counted skip.
func (d *Draft) Check() error {
	for i, part := range d.Parts {
		if part.Records != d.Given[i] {
			return fmt.Errorf("%s has %d records, but a batch would hold %d of them: %w", part.Range, d.Given[i], part.Records, ErrUnaccounted)
		}
	}
	return Account(&d.Result, d.Records())
}

// Account fails unless a result is of so many records.
func Account(result *coerce.Result, records int64) error {
	block := result.Block
	withRows := block.Rows()
	for row := 1; result.MultiRow && row < block.Rows(); row++ {
		a, b := block.Origin(row-1), block.Origin(row)
		if a.Offset == b.Offset && a.Partition == b.Partition && a.Topic == b.Topic {
			withRows--
		}
	}
	if int64(withRows+len(result.Rejects)+result.Empty) != records {
		return fmt.Errorf("of %d records, %d gave rows, %d were rejected and %d were skipped: %w",
			records, withRows, len(result.Rejects), result.Empty, ErrUnaccounted)
	}
	return nil
}

// Fill has a builder take records up to a bound, and fetches what it misses. It
// returns how many it took.
func Fill(ctx context.Context, builder *coerce.Builder, records []coerce.Record, bound coerce.Bound) (int, error) {
	for taken := 0; ; {
		n, err := builder.Take(records[taken:], bound)
		taken += n
		missing, ok := errors.AsType[*coerce.Missing](err)
		if !ok {
			return taken, err
		}
		if err := missing.Fetch(ctx); err != nil {
			return taken, err
		}
	}
}
