// Package preview shows what some messages would become, and proposes a table.
//
// It joins no group and writes nothing: its interfaces have no way to.
package preview

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

// Kafka is the part of handler.Kafka that only reads.
type Kafka interface {
	Describe(ctx context.Context, topics []string) (handler.Cluster, error)
	Bounds(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error)
	OffsetsAt(ctx context.Context, keys []offsets.Key, t time.Time) (map[offsets.Key]int64, error)
	Group(ctx context.Context, name string, keys []offsets.Key) (handler.Group, error)
	Read(ctx context.Context, ranges []offsets.Range, each func([]coerce.Record) error) error
}

// Server is ClickHouse, asked only to compute.
type Server interface {
	// Table describes the target, safe or not. It returns nil where there is none.
	Table(ctx context.Context) (*handler.Table, error)
	// Rows returns what the table would store of a block, after its transform and
	// defaults, as ClickHouse prints it. With no table, it is the block's own rows.
	// It fails with a *handler.RefusedError where an insert would.
	Rows(ctx context.Context, table *handler.Table, block *coerce.Block) ([]Row, error)
}

// Row is one row's values, in the order of its columns.
type Row []Value

// Value is what one column holds.
type Value struct {
	Column string `json:"column"`
	Type   string `json:"type"`
	// Text is nil for NULL.
	Text *string `json:"value"`
}

// Preview is a pipeline's topics, format and table.
type Preview struct {
	Topics []string
	// Group is the one whose commits a start of committed means.
	Group string
	Kafka Kafka
	Codec *coerce.Codec
	// Raw says that the format gives no fields.
	Raw bool
	// Envelope decides the proposal if it is OTLP.
	Envelope coerce.Envelope
	// Server is nil where no ClickHouse is named. Rows are then counted, not shown.
	Server Server
	Now    time.Time
}

// Request says which messages to look at.
type Request struct {
	// From is earliest, a time, committed, or latest for the last messages.
	From handler.Point
	// Partition and Offset are nil unless they are given. Offset overrides From.
	Partition *int32
	Offset    *int64
	// Sample is the number of messages to read. Show of them are shown, and up to
	// as many rejects from the rest.
	Sample, Show int
	// Propose asks for a proposal even where the table exists.
	Propose bool
}

func (r Request) backwards() bool { return r.From.Kind == handler.Latest && r.Offset == nil }

// Report is what a sample would become.
type Report struct {
	// Table is nil where the sample was read into the proposal, which is nil when
	// the sample shows no field.
	Table    *handler.Table
	Proposal *Proposal
	// Refusal is why a worker would not load the table, whatever the messages. Run leaves it to its caller.
	Refusal error

	// Records, Rows and Rejected count all of the sample, before any transform.
	Records, Rows, Rejected, Empty, UnknownFields int
	// Filtered counts the messages that the codec's conditions left out.
	Filtered int
	Losses   []coerce.Loss
	Gaps     coerce.Gaps
	// Schemas says how the sample's schemas differ, and what is risky in them.
	Schemas []coerce.SchemaNote
	// Reasons has the most frequent first.
	Reasons []Reason
	Changed map[string]int
	// NewColumns would be added to the table.
	NewColumns []coerce.Column
	Messages   []Message
}

// Reason is the rejects that share a cause and a column.
type Reason struct {
	Cause   coerce.Cause `json:"cause"`
	Column  string       `json:"column,omitempty"`
	Count   int          `json:"count"`
	Example string       `json:"example"`
}

// Message is a record beside what it would give.
type Message struct {
	Record coerce.Record
	// Held is the number of rows in the message. Rows are those that would be stored,
	// of its first MaxRows, or nil where no server could tell.
	Held   int
	Rows   []Row
	Reject *coerce.Reject
	// Filtered says that the codec's conditions left it out.
	Filtered bool
}

// MaxRows bounds the rows of one message that are shown.
const MaxRows = 100

// Run reads a sample and reports on it.
func (p *Preview) Run(ctx context.Context, req Request) (Report, error) {
	var report Report
	var err error
	if p.Server != nil && !req.Propose {
		if report.Table, err = p.Server.Table(ctx); err != nil {
			return report, err
		}
	}
	records, err := p.sample(ctx, req)
	if err != nil {
		return report, err
	}
	columns, err := p.columns(&report, records)
	if err != nil {
		return report, err
	}
	result, records, err := p.decode(ctx, columns, records)
	if err != nil {
		return report, err
	}
	report.count(len(records), result)
	report.Messages, err = p.show(ctx, report.Table, pick(records, result.Rejects, req), result)
	return report, err
}

// columns returns those of the table, or else of a proposal that it makes.
func (p *Preview) columns(report *Report, records []coerce.Record) (columns []coerce.Column, err error) {
	if report.Table != nil {
		if columns, err = p.Codec.Fills(report.Table.Columns); err != nil {
			return nil, &handler.ConfigError{Err: fmt.Errorf("%s: %w", report.Table.Name, err)}
		}
		return columns, nil
	}
	if report.Proposal, err = p.propose(records); err != nil || report.Proposal == nil {
		// Any column serves to learn why the messages show no field.
		return []coerce.Column{{Name: "c1", Type: "String"}}, err
	}
	return report.Proposal.Columns, nil
}

// decode also returns the records that it took, which are fewer where they expand much.
func (p *Preview) decode(ctx context.Context, columns []coerce.Column, records []coerce.Record) (coerce.Result, []coerce.Record, error) {
	builder, err := p.Codec.NewBuilder(columns)
	if err != nil {
		return coerce.Result{}, nil, &handler.ConfigError{Err: err}
	}
	taken, err := builder.Fill(ctx, records, coerce.Bound{Rows: math.MaxInt, Bytes: 3 * MaxSampleBytes})
	if err != nil {
		return coerce.Result{}, nil, err
	}
	result := builder.Result()
	result.Block.Stamp(0, p.Now)
	return result, records[:taken], nil
}

func (r *Report) count(records int, result coerce.Result) {
	r.Records, r.Rows, r.Rejected, r.Empty = records, result.Block.Rows(), len(result.Rejects), result.Empty-len(result.Filtered)
	var coverage coerce.Coverage
	coverage.Add(&result)
	r.Filtered, r.Losses, r.Gaps = len(result.Filtered), result.Losses, coverage.Gaps()
	r.Schemas = new(coerce.SchemaWatch).Review(result)
	r.UnknownFields, r.Changed, r.NewColumns = result.UnknownFields, result.Changed, result.NewColumns
	for _, reject := range result.Rejects {
		i := slices.IndexFunc(r.Reasons, func(r Reason) bool { return r.Cause == reject.Cause && r.Column == reject.Column })
		if i < 0 {
			i, r.Reasons = len(r.Reasons), append(r.Reasons, Reason{Cause: reject.Cause, Column: reject.Column, Example: reject.Reason})
		}
		r.Reasons[i].Count++
	}
	slices.SortStableFunc(r.Reasons, func(a, b Reason) int { return b.Count - a.Count })
}

// pick chooses the messages nearest to the start that was asked for, and the
// nearest rejects after those.
func pick(records []coerce.Record, rejects []coerce.Reject, req Request) []Message {
	rejected := make(map[coerce.Origin]*coerce.Reject, len(rejects))
	for i := range rejects {
		rejected[originOf(rejects[i].Record)] = &rejects[i]
	}
	walk := slices.All(records)
	if req.backwards() {
		walk = slices.Backward(records)
	}
	var messages []Message
	for _, record := range walk {
		if reject := rejected[originOf(record)]; len(messages) < req.Show || reject != nil && len(messages)-req.Show < req.Show {
			messages = append(messages, Message{Record: record, Reject: reject})
		}
	}
	if req.backwards() {
		slices.Reverse(messages)
	}
	return messages
}

// show asks the server about each message alone, since a transform's rows do not
// say which message they came from.
func (p *Preview) show(ctx context.Context, table *handler.Table, messages []Message, result coerce.Result) ([]Message, error) {
	rows := map[coerce.Origin][]int{}
	for row := range result.Block.Rows() {
		origin := result.Block.Origin(row)
		origin.Row = 0
		rows[origin] = append(rows[origin], row)
	}
	for i := range messages {
		m := &messages[i]
		own := rows[originOf(m.Record)]
		m.Filtered = slices.Contains(result.Filtered, originOf(m.Record))
		if m.Held = len(own); m.Held == 0 || p.Server == nil {
			continue
		}
		stored, err := p.Server.Rows(ctx, table, result.Block.Select(own[:min(m.Held, MaxRows)]))
		if refused, ok := errors.AsType[*handler.RefusedError](err); ok {
			m.Reject = &coerce.Reject{Record: m.Record, Cause: coerce.Refused, Reason: refused.Error()}
			continue
		} else if err != nil {
			return nil, err
		}
		m.Rows = append([]Row{}, stored...)
	}
	return messages, nil
}
