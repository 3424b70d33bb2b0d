package intake_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler/internal/intake"
	"sluice/offsets"
)

var errAway = errors.New("the registry is away")

// flaky decodes JSON, but first asks trouble whether to fail.
type flaky struct{ trouble func() error }

func (flaky) Fingerprint() string                  { return "flaky" }
func (f flaky) NewDecoder([]string) coerce.Decoder { return f }
func (f flaky) Decode(r *coerce.Record, w *coerce.Writer) error {
	if err := f.trouble(); err != nil {
		return err
	}
	return w.JSONRows(r.Value)
}

// bench is an intake on some logs, with the state that its drafts move.
type bench struct {
	t *testing.T
	intake.Intake
	logs [][]coerce.Record
	// reading holds the next offset of each partition that is being fetched.
	reading map[int32]int64
	next    []int64
	codec   *coerce.Codec
	trouble func() error
	// loaded lists the records with rows or a reject.
	loaded []string
}

func key(partition int) offsets.Key { return offsets.Key{Topic: "t", Partition: int32(partition)} }

func name(partition int32, offset int64) string { return fmt.Sprint(partition, "/", offset) }

func newBench(t *testing.T, logs [][]coerce.Record, bound coerce.Bound) *bench {
	b := &bench{t: t, logs: logs, reading: map[int32]int64{}, next: make([]int64, len(logs)), trouble: func() error { return nil }}
	var err error
	b.codec, err = coerce.NewCodec(flaky{func() error { return b.trouble() }}, coerce.Options{})
	require.NoError(t, err)
	b.Now, b.Interval = func() time.Time { return time.Unix(1, 0) }, time.Second
	b.Fetch = func(from []intake.Position) error {
		for _, at := range from {
			b.reading[at.Partition] = at.Offset
		}
		return nil
	}
	b.Stop = func(keys []offsets.Key) error {
		for _, k := range keys {
			delete(b.reading, k.Partition)
		}
		return nil
	}
	b.Bound(bound)
	b.own()
	b.align()
	return b
}

func (b *bench) own(revoked ...offsets.Key) {
	var keys []offsets.Key
	for p := range b.logs {
		keys = append(keys, key(p))
	}
	for _, k := range revoked {
		delete(b.reading, k.Partition)
	}
	b.Rebalance(keys, revoked)
}

func (b *bench) align() {
	require.NoError(b.t, b.Align(intake.View{
		NewBuilder: func() (*coerce.Builder, error) {
			return b.codec.NewBuilder([]coerce.Column{{Name: "n", Type: "UInt8"}})
		},
		Next: func(k offsets.Key) (offsets.Interval, int32, bool) {
			return offsets.Interval{Start: b.next[k.Partition], End: offsets.Endless}, offsets.NoEpoch, true
		},
	}))
}

// poll gives the intake up to so many records of each partition, and then
// overwrites them, as a consumer does.
func (b *bench) poll(each int) error {
	var runs []intake.Run
	var lent []coerce.Record
	for p, log := range b.logs {
		from, fetching := b.reading[int32(p)]
		i := slices.IndexFunc(log, func(r coerce.Record) bool { return r.Offset >= from })
		if !fetching || i < 0 {
			continue
		}
		run := intake.Run{Position: intake.Position{Key: key(p)}}
		for _, r := range log[i:min(i+each, len(log))] {
			run.Records, run.Offset = append(run.Records, r.Clone()), r.Offset+1
		}
		b.reading[int32(p)], runs, lent = run.Offset, append(runs, run), append(lent, run.Records...)
	}
	_, err := b.Add(runs)
	for _, r := range lent {
		clear(r.Value)
	}
	return err
}

// finish seals the open draft, and moves the state past it.
func (b *bench) finish() {
	d, err := b.Seal()
	require.NoError(b.t, err)
	require.NoError(b.t, d.Check())
	for row := range d.Result.Block.Rows() {
		if o := d.Result.Block.Origin(row); o.Row == 0 {
			b.loaded = append(b.loaded, "row "+name(o.Partition, o.Offset))
		}
	}
	for _, r := range d.Result.Rejects {
		b.loaded = append(b.loaded, "reject "+name(r.Record.Partition, r.Record.Offset))
	}
	for _, part := range d.Parts {
		require.Equal(b.t, b.next[part.Partition], part.Start)
		b.next[part.Partition] = part.End
	}
	b.align()
}

func (b *bench) done() bool {
	for p, log := range b.logs {
		if b.next[p] <= log[len(log)-1].Offset {
			return false
		}
	}
	return true
}

// logs makes partitions with gaps, tombstones, bad messages and messages of several rows.
func logs(r *rand.Rand, partitions, records int) (all [][]coerce.Record, want []string) {
	kinds := []struct{ value, fate string }{{`{"n":1}`, "row "}, {`[{"n":1},{"n":2},{"n":3}]`, "row "}, {`{"n":300}`, "reject "}, {"", ""}}
	all = make([][]coerce.Record, partitions)
	for p := range all {
		offset := int64(0)
		for range records {
			offset += 1 + r.Int64N(5)/4
			kind, record := kinds[r.IntN(len(kinds))], coerce.Record{Topic: "t", Partition: int32(p), Offset: offset}
			if kind.fate != "" {
				record.Value, want = []byte(kind.value), append(want, kind.fate+name(int32(p), offset))
			}
			all[p] = append(all[p], record)
		}
	}
	return all, want
}

func TestAFailureInOneRunKeepsThePollsOthers(t *testing.T) {
	all, want := logs(rand.New(rand.NewPCG(1, 1)), 3, 20)
	b := newBench(t, all, coerce.Bound{Rows: 1000, Bytes: 1 << 20})
	b.trouble = func() error { return errAway }
	require.ErrorIs(t, b.poll(20), errAway)
	records, _ := b.Room()
	require.Zero(t, records, "nothing is polled while records wait")

	b.trouble = func() error { return nil }
	_, err := b.Decode()
	require.NoError(t, err)
	b.finish()
	require.ElementsMatch(t, want, b.loaded)
}

func TestEveryRecordEndsInOneDraft(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		all, want := logs(r, 1+r.IntN(4), 1+r.IntN(30))
		bound := coerce.Bound{Rows: 1 + r.IntN(25), Bytes: 1 + r.IntN(600)}
		b := newBench(t, all, bound)
		b.Share = r.IntN(6)
		b.trouble = func() error {
			return []error{errAway, &coerce.Missing{What: "a schema"}, nil}[min(r.IntN(20), 2)]
		}
		for turn := 0; !b.done(); turn++ {
			require.Less(t, turn, 10_000, "seed %d makes no progress", seed)
			room, _ := b.Room()
			switch event := r.IntN(30); {
			case event == 0:
				require.NoError(t, b.Drop())
				b.align()
			case event == 1:
				b.own(key(r.IntN(len(all))))
				b.align()
			case !b.Empty() && (event < 6 || b.DueIn() == 0):
				b.finish()
			case b.Waiting():
				_, _ = b.Decode() // A failure leaves the records waiting.
			case room > 0:
				_ = b.poll(1 + r.IntN(8))
			}
		}
		require.ElementsMatch(t, want, b.loaded, "seed %d", seed)
	}
}

func TestADraftThatLacksARecordFailsItsCheck(t *testing.T) {
	all, _ := logs(rand.New(rand.NewPCG(2, 2)), 2, 10)
	b := newBench(t, all, coerce.Bound{Rows: 1000, Bytes: 1 << 20})
	require.NoError(t, b.poll(10))
	d, err := b.Seal()
	require.NoError(t, err)
	require.NoError(t, d.Check())

	d.Result.Empty--
	require.ErrorIs(t, d.Check(), intake.ErrUnaccounted)
	d.Parts[1].Records--
	require.ErrorContains(t, d.Check(), "has 10 records, but a batch would hold 9")
}

func TestFillFetchesWhatIsMissing(t *testing.T) {
	all, _ := logs(rand.New(rand.NewPCG(3, 3)), 1, 10)
	b := newBench(t, all, coerce.Bound{Rows: 1000, Bytes: 1 << 20})
	answer, fetched := errAway, false
	b.trouble = func() error {
		if fetched {
			return nil
		}
		return &coerce.Missing{Fetch: func(context.Context) error { fetched = answer == nil; return answer }}
	}
	builder, err := b.codec.NewBuilder([]coerce.Column{{Name: "n", Type: "UInt8"}})
	require.NoError(t, err)
	bound := coerce.Bound{Rows: 1000, Bytes: 1 << 20}
	taken, err := intake.Fill(t.Context(), builder, all[0], bound)
	require.ErrorIs(t, err, errAway)

	answer = nil
	rest, err := intake.Fill(t.Context(), builder, all[0][taken:], bound)
	require.NoError(t, err)
	require.Equal(t, 10, taken+rest)
}
