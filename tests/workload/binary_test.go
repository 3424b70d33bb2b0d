package workload_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/avro"
	"sluice/coerce/protobuf"
	"sluice/coerce/schema"
	"sluice/tests/workload"
)

// registry knows a workload's schema by any id.
type registry workload.Binary

func (r registry) Fetch(schema.ID, int64) (*schema.Schema, error) {
	types := map[string]schema.Type{"avro": schema.Avro, "protobuf": schema.Protobuf}
	return &schema.Schema{Type: types[r.Name], File: schema.File{Name: r.SchemaFile, Text: r.Schema}}, nil
}

// prefixed returns a builder, and records as Confluent's serializers would write them.
func prefixed(t testing.TB, w workload.Binary, first, end int) (*coerce.Builder, []coerce.Record) {
	var format coerce.Format = avro.NewRegistered(registry(w))
	if w.Name == "protobuf" {
		format = protobuf.NewRegistered(registry(w), protobuf.Options{})
	}
	codec, err := coerce.NewCodec(format, coerce.Options{})
	require.NoError(t, err)
	builder, err := codec.NewBuilder(w.Columns)
	require.NoError(t, err)
	records := w.Records(first, end)
	for i := range records {
		records[i].Value = slices.Concat(w.Prefix, records[i].Value)
	}
	return builder, records
}

func TestBinaryFormsGiveTheSameRowsAndAllocateNothing(t *testing.T) {
	const rows = 300
	fromJSON := newBuilder(t, workload.Main())
	require.NoError(t, fromJSON.Add(workload.Main().Records(0, rows)))
	want := fromJSON.Result().Block.Native()
	for _, w := range []workload.Binary{workload.Avro(), workload.Protobuf()} {
		builder, records := prefixed(t, w, 0, rows)
		err := builder.Add(records)
		require.NoError(t, err)
		for i, got := range builder.Result().Block.Native() {
			require.Equal(t, bytes.Join(want[i].Data, nil), bytes.Join(got.Data, nil), "%s: %s", w.Name, got.Name)
		}
		require.Zero(t, testing.AllocsPerRun(3, func() {
			builder.Reset()
			err = builder.Add(records)
		}), w.Name)
		require.NoError(t, err)
	}
}

// BenchmarkDecodeBinary is BenchmarkDecode for Avro and Protobuf.
func BenchmarkDecodeBinary(b *testing.B) {
	const batch, share = 20_000, 1000
	for _, w := range []workload.Binary{workload.Avro(), workload.Protobuf()} {
		b.Run(w.Name, func(b *testing.B) {
			builder, records := prefixed(b, w, 1_000_000, 1_000_000+batch)
			require.NoError(b, builder.Add(records))
			start := cpuTime(b)
			for b.Loop() {
				builder.Reset()
				for part := range slices.Chunk(records, share) {
					require.NoError(b, builder.Add(part))
				}
				builder.Result().Block.Native()
			}
			b.ReportMetric((cpuTime(b)-start).Seconds()*1e6/float64(b.N*batch), "cpu-s/million")
			b.ReportMetric(meanSize(records), "B/message")
		})
	}
}
