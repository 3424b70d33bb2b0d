package preview_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/json"
	"sluice/handler"
	"sluice/handler/preview"
	"sluice/offsets"
)

// topic holds, for each partition, its records. Its logs end at the offset 1,000,000.
type topic struct {
	preview.Kafka
	partitions [][]coerce.Record
	reads      int
}

func (k *topic) add(partition int32, offset, timestampMs int64, value string) {
	for len(k.partitions) <= int(partition) {
		k.partitions = append(k.partitions, nil)
	}
	record := coerce.Record{Topic: "t", Partition: partition, Offset: offset, TimestampMs: timestampMs, Value: []byte(value)}
	k.partitions[partition] = append(k.partitions[partition], record)
}

func (k *topic) Describe(context.Context, []string) (handler.Cluster, error) {
	return handler.Cluster{Topics: []handler.Topic{{Name: "t", Partitions: int32(len(k.partitions))}}}, nil
}

func (k *topic) Bounds(_ context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error) {
	bounds := map[offsets.Key]offsets.Interval{}
	for _, key := range keys {
		bounds[key] = offsets.Interval{End: 1_000_000}
	}
	return bounds, nil
}

func (k *topic) Read(_ context.Context, ranges []offsets.Range, each func([]coerce.Record) error) error {
	k.reads++
	for _, r := range ranges {
		for _, record := range k.partitions[r.Partition] {
			if record.Offset < r.Start || record.Offset >= r.End {
				continue
			}
			if err := each([]coerce.Record{record}); err != nil {
				return err
			}
		}
	}
	return nil
}

func run(t *testing.T, k *topic, req preview.Request) (report preview.Report, shown []string) {
	t.Helper()
	codec, err := coerce.NewCodec(json.Format{}, coerce.Options{})
	require.NoError(t, err)
	report, err = (&preview.Preview{Kafka: k, Codec: codec}).Run(t.Context(), req)
	require.NoError(t, err)
	for _, m := range report.Messages {
		shown = append(shown, fmt.Sprintf("%d@%d", m.Record.Partition, m.Record.Offset))
	}
	return report, shown
}

func TestEveryPartitionIsSampledInItsOwnOrder(t *testing.T) {
	k := &topic{}
	for offset, at := range []int64{30, 10, 50, 70} {
		k.add(0, int64(offset), at, `{"n":1}`)
		k.add(1, int64(offset), 20*int64(offset+1), `{"n":1}`)
	}
	_, shown := run(t, k, preview.Request{Sample: 4, Show: 4})
	require.Equal(t, []string{"1@0", "0@0", "0@1", "1@1"}, shown)
}

func TestHolesAreCrossedInFewReads(t *testing.T) {
	for from, want := range map[handler.PointKind][]string{handler.Earliest: {"0@400000", "0@500000"}, handler.Latest: {"0@500000", "0@600000"}} {
		k := &topic{}
		for _, offset := range []int64{400_000, 500_000, 600_000} {
			k.add(0, offset, offset, `{"n":1}`)
		}
		_, shown := run(t, k, preview.Request{From: handler.Point{Kind: from}, Sample: 2, Show: 2})
		require.Equal(t, want, shown)
		require.Less(t, k.reads, 25)
	}
}

func TestRejectsFromAllOfTheSampleAreCountedAndSomeShown(t *testing.T) {
	k := &topic{}
	for offset, value := range []string{`{"born":"1990-01-02","at":"2031-05-06 07:08:09"}`, "", "{", "{"} {
		k.add(0, int64(offset), 0, value)
	}
	report, shown := run(t, k, preview.Request{Sample: 10, Show: 1})
	require.Equal(t, []string{"0@0", "0@2"}, shown)
	require.Equal(t, []int{4, 1, 2, 1}, []int{report.Records, report.Rows, report.Rejected, report.Empty})
	require.Len(t, report.Reasons, 1)
	require.Equal(t, 2, report.Reasons[0].Count)
	require.Equal(t, "at", report.Proposal.Time)
}

func TestAProposalForChangesKeepsDeletesApart(t *testing.T) {
	const (
		created = `{"before":null,"after":{"shop":"a","id":1,"name":"x"},"op":"c"}`
		deleted = `{"before":{"shop":"a","id":1},"after":null,"op":"d"}`
	)
	debezium := coerce.Options{Envelope: coerce.DebeziumEnvelope}
	for name, c := range map[string]struct {
		options          coerce.Options
		key, first, last string
		wantKey, columns []string
		wrapped          bool
	}{
		"keyed": {debezium, `{"shop":"a","id":1}`, created, deleted, []string{"shop", "id"}, []string{"shop", "id", "name", "_version", "_deleted"}, false},
		"key in an envelope": {debezium, `{"schema":{"type":"struct"},"payload":{"id":1}}`, created, deleted,
			[]string{"id"}, []string{"shop", "id", "name", "_version", "_deleted"}, false},
		"key that is no column": {debezium, `{"id":1,"other":2}`, created, deleted, nil, []string{"shop", "id", "name", "_key", "_version", "_deleted"}, false},
		"key that may be null":  {debezium, `{"name":"x"}`, created, deleted, nil, []string{"shop", "id", "name", "_key", "_version", "_deleted"}, false},
		"tombstones":            {coerce.Options{Tombstones: coerce.KeepTombstones}, "plain", `{"n":1}`, "", nil, []string{"n", "_key", "_version", "_deleted"}, false},
		"forgotten envelope":    {coerce.Options{}, `{"id":1}`, created, deleted, nil, []string{"before", "after", "op"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			k := &topic{}
			k.add(0, 0, 0, c.first)
			k.add(0, 1, 0, c.last)
			for i := range k.partitions[0] {
				k.partitions[0][i].Key = []byte(c.key)
			}
			if c.last == "" {
				k.partitions[0][1].Value = nil
			}
			codec, err := coerce.NewCodec(json.Format{}, c.options)
			require.NoError(t, err)
			report, err := (&preview.Preview{Kafka: k, Codec: codec}).Run(t.Context(), preview.Request{Sample: 2})
			require.NoError(t, err)
			var names []string
			for _, column := range report.Proposal.Columns {
				if column.Name == "_topic" {
					break
				}
				names = append(names, column.Name)
			}
			require.Equal(t, c.columns, names)
			require.Equal(t, c.wantKey, report.Proposal.Key)
			require.Equal(t, c.wrapped, report.Proposal.Wrapped)
			require.Equal(t, 2, report.Rows)
		})
	}
}
