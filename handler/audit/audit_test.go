package audit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/json"
	"sluice/handler"
	"sluice/handler/audit"
	"sluice/infra/host"
	"sluice/offsets"
)

// These tests cover what real servers cannot be made to do on cue. tests/e2e has the rest.

func key() offsets.Key { return offsets.Key{Topic: "orders"} }

// world is one partition, and all that the pipeline made of it.
type world struct {
	records []coerce.Record
	first   int64
	state   offsets.State
	rows    []coerce.Origin
	letters map[int64]offsets.BatchID
	table   handler.Table
	// throwsOn is the offset on which the transform throws.
	throwsOn int64
	// before is called ahead of each read, with its name.
	before func(read string) error
}

// newWorld has loaded so many messages. Each tenth is bad, and each seventh holds three rows.
func newWorld(messages int64) *world {
	w := &world{
		letters: map[int64]offsets.BatchID{}, throwsOn: -1, before: func(string) error { return nil },
		table: handler.Table{Name: "db.t", HasRow: true, Columns: []coerce.Column{{Name: "n", Type: "UInt8"}}},
		state: offsets.State{Seq: 1, Source: offsets.Source{Target: "db.t"}, Partitions: []offsets.Partition{
			{Key: key(), Loaded: offsets.Intervals{{End: messages}}},
		}},
	}
	for offset := range messages {
		value, rows := `{"n":1}`, uint32(1)
		if offset%10 == 9 {
			value, rows, w.letters[offset] = `{"n":300}`, 0, 0
		} else if offset%7 == 6 {
			value, rows = `[{"n":1},{"n":2},{"n":3}]`, 3
		}
		w.records = append(w.records, coerce.Record{Topic: key().Topic, Offset: offset, Value: []byte(value)})
		for row := range rows {
			w.rows = append(w.rows, coerce.Origin{Offset: offset, Row: row})
		}
	}
	return w
}

func (w *world) audit(t *testing.T, window int64) audit.Report {
	t.Helper()
	codec, err := coerce.NewCodec(json.Format{}, coerce.Options{OnBadValue: coerce.OnBadReject})
	require.NoError(t, err)
	auditor := audit.Auditor{
		Pipeline: "p", Codec: codec, Kafka: kafka{w}, Store: store{w}, Target: target{w}, DeadLetters: letters{w},
		Runtime: host.Runtime{}, Log: slog.New(slog.DiscardHandler), Patience: time.Minute,
	}
	report, err := auditor.Run(t.Context(), audit.Request{Window: window})
	require.NoError(t, err)
	return report
}

func (w *world) lose(offset int64) {
	w.rows = slices.DeleteFunc(w.rows, func(o coerce.Origin) bool { return o.Offset == offset })
}

type (
	kafka   struct{ *world }
	store   struct{ *world }
	target  struct{ *world }
	letters struct{ *world }
)

func (kafka) Describe(context.Context, []string) (handler.Cluster, error) {
	return handler.Cluster{Topics: []handler.Topic{{Name: key().Topic, Partitions: 1}}}, nil
}

func (kafka) Compacted(context.Context, string) (bool, error) { return false, nil }

func (k kafka) Bounds(context.Context, []offsets.Key) (map[offsets.Key]offsets.Interval, error) {
	return map[offsets.Key]offsets.Interval{key(): {Start: k.first, End: int64(len(k.records))}}, nil
}

func (kafka) OffsetsAt(context.Context, []offsets.Key, time.Time) (map[offsets.Key]int64, error) {
	return nil, errors.ErrUnsupported
}

func (k kafka) Read(_ context.Context, ranges []offsets.Range, each func([]coerce.Record) error) error {
	for chunk := range slices.Chunk(k.records[ranges[0].Start:ranges[0].End], 5) {
		if err := k.before("kafka"); err != nil {
			return err
		}
		if chunk[0].Offset < k.first {
			return &handler.GoneError{Key: key(), Offset: chunk[0].Offset}
		}
		if err := each(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (s store) Read(context.Context) (handler.Snapshot, error) {
	rows, err := s.state.Encode()
	return handler.Snapshot{Rows: rows}, err
}

func (t target) Inspect(context.Context) (*handler.Table, audit.Traits, error) {
	return &t.table, audit.Traits{HasTopic: true}, nil
}

func (t target) DryRun(_ context.Context, _ *handler.Table, block *coerce.Block) (origins []coerce.Origin, _ error) {
	for row := range block.Rows() {
		if block.Origin(row).Offset == t.throwsOn {
			return nil, &handler.RefusedError{Err: errors.New("division by zero")}
		}
		origins = append(origins, block.Origin(row))
	}
	return origins, nil
}

func (t target) Rows(_ context.Context, r offsets.Range, each func(int64, uint32)) error {
	err := t.before("rows")
	for _, row := range t.rows {
		if r.Start <= row.Offset && row.Offset < r.End {
			each(row.Offset, row.Row)
		}
	}
	return err
}

func (t target) Count(context.Context) (int64, error) { return int64(len(t.rows)), nil }

func (l letters) Read(_ context.Context, r offsets.Range, _ uint32, each func(handler.Letter) error) (err error) {
	for offset := r.Start; offset < r.End && err == nil; offset++ {
		if loadedBy, ok := l.letters[offset]; ok {
			err = each(handler.Letter{Reject: coerce.Reject{Record: l.records[offset]}, LoadedBy: loadedBy})
		}
	}
	return err
}

func listed(set audit.Offsets) (all []int64) {
	for _, r := range set.Ranges {
		for offset := r.Start; offset < r.End; offset++ {
			all = append(all, offset)
		}
	}
	return all
}

func TestRandomDamageIsFoundInAnyWindowAndThroughOutages(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(100)
		var missing, repeated []int64
		for offset := range int64(100) {
			switch random.IntN(8) {
			case 0:
				w.lose(offset)
				delete(w.letters, offset)
				missing = append(missing, offset)
			case 1:
				w.rows = append(w.rows, coerce.Origin{Offset: offset})
				repeated = append(repeated, offset)
			}
		}
		whole := w.audit(t, 0)
		require.Equal(t, missing, listed(whole.Missing), "seed %d", seed)
		require.Equal(t, repeated, listed(whole.Repeated), "seed %d", seed)

		reads, failing := 0, 1+random.IntN(20)
		w.before = func(string) error {
			if reads++; reads == failing {
				return &handler.AwayError{Service: "kafka", Err: errors.New("cut")}
			}
			return nil
		}
		require.Equal(t, whole, w.audit(t, 1+random.Int64N(30)), "seed %d", seed)
	}
}

func TestARedriveInMidAuditIsNoDifference(t *testing.T) {
	for _, finishes := range []bool{true, false} {
		t.Run(fmt.Sprint("finishes: ", finishes), func(t *testing.T) {
			w := newWorld(12)
			w.before = func(read string) error {
				// The letter has just been read as dead.
				if read == "rows" && !slices.Contains(w.rows, coerce.Origin{Offset: 9}) {
					w.rows = append(w.rows, coerce.Origin{Offset: 9})
					if finishes {
						w.letters[9] = 1
					} else {
						part := offsets.Part{Range: offsets.Range{Key: key(), Interval: offsets.Interval{Start: 9, End: 10}}}
						w.state.Pending = []offsets.Batch{{Lane: offsets.Redrive, Parts: []offsets.Part{part}}}
					}
				}
				return nil
			}
			report := w.audit(t, 0)
			require.False(t, report.Differs())
			require.EqualValues(t, 12, report.InTable+report.InFlight.Count)
			require.Equal(t, finishes, report.InFlight.Count == 0)
		})
	}
}

func TestRetentionOvertakesTheAudit(t *testing.T) {
	w := newWorld(40)
	w.lose(30)
	w.before = func(string) error {
		w.first = 25
		return nil
	}
	report := w.audit(t, 10)
	require.EqualValues(t, 25, report.Gone.Count)
	require.EqualValues(t, 15, report.Checked.Count)
	require.Equal(t, []int64{30}, listed(report.Missing))
}

func TestAMessageThatTheTransformNowThrowsOnHidesNoOther(t *testing.T) {
	w := newWorld(40)
	w.table.Transformed, w.throwsOn = true, 11
	w.lose(12)
	report := w.audit(t, 0)
	require.Equal(t, []int64{12}, listed(report.Missing))
	require.EqualValues(t, 35, report.InTable)
}

func TestTheListsAreBoundedAndTheCountsAreNot(t *testing.T) {
	const messages = 3 * audit.MaxRanges
	w := newWorld(messages)
	w.rows = slices.DeleteFunc(w.rows, func(o coerce.Origin) bool { return o.Offset%2 == 0 })
	report := w.audit(t, 0)
	require.Len(t, report.Missing.Ranges, audit.MaxRanges)
	require.EqualValues(t, messages/2, report.Missing.Count)
}
