// Package status answers "is it healthy?" and "what happened?".
//
// It only reads, needs no worker, and says what it cannot know without Kafka
// instead of failing. A batch counts once in all of its sums.
package status

import (
	"context"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

// Viewer looks at one pipeline. Each of its calls makes one try.
type Viewer struct {
	Pipeline string
	Group    string
	// StartGroup is the group that the pipeline took over from, or empty.
	StartGroup string
	Store      handler.Store
	Archive    Archive
	// Kafka is nil where no brokers are known.
	Kafka handler.Kafka
}

// Archive reads a pipeline's history and dead letters. A missing table is empty.
type Archive interface {
	// Entries returns the latest entries that match, up to limit, in any order.
	Entries(ctx context.Context, filter Filter, limit int) ([]offsets.Entry, error)
	// Hours sums the entries that match, by the hour in UTC, in any order.
	Hours(ctx context.Context, filter Filter) ([]Hour, error)
	// Rejects groups the dead letters that have not been loaded since, the largest
	// group first, each with its latest samples.
	Rejects(ctx context.Context, filter RejectFilter) ([]Rejects, error)
}

// Period is a half-open span of time. A zero end is open.
type Period struct{ From, To time.Time }

func (p Period) contains(t time.Time) bool {
	return !t.Before(p.From) && (p.To.IsZero() || t.Before(p.To))
}

// RejectFilter picks dead letters. Its empty fields match all.
type RejectFilter struct {
	Period
	Cause  coerce.Cause
	Column string
	// Samples is the most to return for each group, and SampleBytes of each value.
	Samples, SampleBytes int
}

// Letters is the filter without its samples.
func (f RejectFilter) Letters() handler.LetterFilter {
	return handler.LetterFilter{From: f.From, To: f.To, Cause: f.Cause, Column: f.Column}
}

// Rejects are the dead letters with one cause and column.
type Rejects struct {
	Cause   coerce.Cause `json:"cause"`
	Column  string       `json:"column"`
	Count   int64        `json:"count"`
	First   time.Time    `json:"first"`
	Last    time.Time    `json:"last"`
	Samples []Sample     `json:"samples"`
}

// Sample is one dead letter.
type Sample struct {
	offsets.Key
	Offset int64     `json:"offset"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// Value is the start of the message, which has ValueBytes in all. JSON gives it
	// as text where that loses nothing, and always in base64.
	Value      []byte `json:"value_base64"`
	Text       string `json:"value,omitempty"`
	ValueBytes int64  `json:"value_bytes"`
}

// read returns the state, and the server's time when it was read.
func (v *Viewer) read(ctx context.Context) (*offsets.State, time.Time, error) {
	snapshot, err := v.Store.Read(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	state, err := offsets.Decode(v.Pipeline, snapshot.Rows)
	return state, snapshot.Now, err
}
