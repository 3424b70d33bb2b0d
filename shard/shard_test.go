package shard_test

import (
	"fmt"
	"testing"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/coerce"
	jsonformat "sluice/coerce/json"
	"sluice/shard"
)

func target(keyType string, shards int) shard.Target {
	t := shard.Target{Name: "db.t", BatchRows: 3, Columns: []coerce.Column{{Name: "k", Type: keyType, Zone: "UTC"}}}
	for i := range shards {
		t.Shards = append(t.Shards, fmt.Sprint("s", i))
	}
	return t
}

func options(t *testing.T, key, policy string) shard.Options {
	o := shard.Options{Key: key}
	require.NoError(t, o.Policy.UnmarshalText([]byte(policy)))
	require.NoError(t, o.Validate())
	return o
}

func block(t *testing.T, columns []coerce.Column, keys ...string) *coerce.Block {
	codec, err := coerce.NewCodec(jsonformat.Format{}, coerce.Options{})
	require.NoError(t, err)
	builder, err := codec.NewBuilder(columns)
	require.NoError(t, err)
	for i, key := range keys {
		require.NoError(t, builder.Add([]coerce.Record{{Offset: int64(i), Value: []byte(`{"k":` + key + `}`)}}))
	}
	require.Empty(t, builder.Result().Rejects)
	return builder.Result().Block
}

// place gives the shard of each key's row, and checks that rows keep their order.
func place(t *testing.T, r shard.Routing, to shard.Target, keys ...string) []int {
	blocks, err := r.Split(block(t, to.Columns, keys...))
	require.NoError(t, err)
	require.Len(t, blocks, len(to.Shards))
	shards, rows := make([]int, len(keys)), 0
	for i, b := range blocks {
		for row := range b.Rows() {
			require.True(t, row == 0 || b.Origin(row-1).Offset < b.Origin(row).Offset)
			shards[b.Origin(row).Offset] = i
			rows++
		}
	}
	require.Len(t, keys, rows)
	return shards
}

func TestRunsOfOffsetsGoToTheShardsInTurn(t *testing.T) {
	to := target("Int8", 3)
	to.Weights = []uint64{2, 0, 1}
	keys := make([]string, 14)
	for i := range keys {
		keys[i] = "1"
	}
	r, err := shard.Options{}.Routing(to)
	require.NoError(t, err)
	require.Equal(t, []int{0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 0, 0}, place(t, r, to, keys...))

	r, err = shard.Options{}.Distributed(to, "rand()")
	require.NoError(t, err)
	require.Equal(t, []int{0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 2, 2, 0, 0}, place(t, r, to, keys...))

	for rows, size := range map[int]uint64{1: 1, 2: 2, 100_000: 131072, 131072: 131072, 131073: 262144} {
		to.BatchRows = rows
		r, err = shard.Options{}.Routing(to)
		require.NoError(t, err)
		require.Equal(t, size, r.Size)
	}
}

func TestStripe(t *testing.T) {
	const shards, size = 7, 10
	for _, c := range []struct {
		keyType, key string
		want         uint64
	}{
		{"UInt8", "255", 255},
		{"Int8", "-1", 1<<64 - 1},
		{"UInt64", "18446744073709551615", 1<<64 - 1},
		{"UInt128", "18446744073709551650", 34},
		{"Float32", "39.9", 39},
		{"Float64", "-20.5", 1<<64 - 20},
		{"Float64", "1e19", 1e19},
		{"Float64", "1e300", 1 << 63},
		{"Decimal(9, 2)", "29.99", 29},
		{"Decimal(40, 20)", "-20.5", 1<<64 - 20},
		{"Bool", "true", 1},
		{"Date", `"1970-01-03"`, 2 * 86400},
		{"Date32", `"1969-12-31"`, 1<<64 - 86400},
		{"DateTime('Asia/Tokyo')", `"2031-05-06T07:08:09Z"`, 1935817689},
		{"DateTime64(3, 'UTC')", `"2031-05-06T07:08:09.999Z"`, 1935817689},
		{"DateTime64(6)", `"1969-12-31T23:59:53.5Z"`, 1<<64 - 7},
		{"LowCardinality(Nullable(Int32))", "45", 45},
		{"Nullable(Int32)", "null", 0},
	} {
		to := target(c.keyType, shards)
		r, err := options(t, "k", fmt.Sprint(" Stripe, ", size)).Routing(to)
		require.NoError(t, err)
		require.Equal(t, []int{int(c.want / size % shards)}, place(t, r, to, c.key), "%s %s", c.keyType, c.key)
	}
}

func TestPolicyFollowsTheTypeUnlessItIsSet(t *testing.T) {
	for keyType, want := range map[string]shard.Rule{"Int32": shard.ByStripe, "DateTime": shard.ByStripe, "LowCardinality(String)": shard.ByHash, "UUID": shard.ByHash} {
		r, err := options(t, "k", "").Routing(target(keyType, 2))
		require.NoError(t, err)
		require.Equal(t, want, r.Rule)
	}
	for _, text := range []string{"stripe", "stripe,0", "stripe,-1", "stripe,1.5", "hash,2", "random"} {
		require.ErrorContains(t, new(shard.Policy).UnmarshalText([]byte(text)), "neither hash nor stripe")
	}
	var keyless shard.Options
	require.NoError(t, keyless.Policy.UnmarshalText([]byte("hash")))
	require.ErrorContains(t, keyless.Validate(), "SLUICE_SHARD_KEY must name")
}

func TestDaysGoToTheShardsInTurn(t *testing.T) {
	days := []string{`"1970-01-01"`, `"1970-01-02"`, `"1970-01-03"`, `"1970-01-04"`}
	for _, keyType := range []string{"Date", "Nullable(Date32)"} {
		to := target(keyType, 3)
		r, err := options(t, "k", "").Routing(to)
		require.NoError(t, err)
		require.Equal(t, []int{0, 1, 2, 0}, place(t, r, to, days...))
		require.Zero(t, to.Unused(r))

		to.FirstRules = true
		r, err = options(t, "k", "").Routing(to)
		require.NoError(t, err)
		require.Equal(t, []int{0, 0, 0, 0}, place(t, r, to, days...))
		require.Equal(t, 2, to.Unused(r))
	}
}

func TestTheSortingKeyPlacesRowsThatReplaceEachOther(t *testing.T) {
	to := target("LowCardinality(String)", 3)
	to.Columns = append(to.Columns, coerce.Column{Name: "id", Type: "Int64"}, coerce.Column{Name: "tags", Type: "Array(String)"})
	to.SortingKey = []string{"k", "tags", "id"}
	var keys []string
	for i := range 12 {
		keys = append(keys, fmt.Sprintf(`"eu","id":%d`, i%6))
	}
	r, err := shard.Options{}.Distributed(to, "rand()")
	require.NoError(t, err)
	require.Equal(t, []string{"k", "id"}, r.Columns())
	// A pending batch is routed again by any later release, so these must not change.
	require.Equal(t, []int{1, 0, 1, 2, 2, 1, 1, 0, 1, 2, 2, 1}, place(t, r, to, keys...))

	to.FirstRules = true
	r, err = shard.Options{}.Routing(to)
	require.NoError(t, err)
	require.Equal(t, shard.ByOffset, r.Rule)
}

func TestRefusalsNameTheKey(t *testing.T) {
	to := target("Array(String)", 2)
	to.Columns = append(to.Columns, coerce.Column{Name: "id", Type: "UInt64"}, coerce.Column{Name: "name", Type: "String"},
		coerce.Column{Name: "day", Type: "Date", HasDefault: true}, coerce.Column{Name: "_batch", Type: "UInt64"}, coerce.Column{Name: "x", Type: "Float64"})
	to.Computed = map[string]string{"sum": "MATERIALIZED"}
	for _, c := range [][3]string{
		{"ID", "", `no column "ID"`}, {"id % 2", "", `no column "id % 2"`}, {"day", "", "DEFAULT"}, {"sum", "", "MATERIALIZED"},
		{"_batch", "", "belongs to the batch"}, {"k", "", "Array(String)"}, {"name", "stripe,2", "the column is String"}, {"x", "hash", "the column is Float64"},
	} {
		_, err := options(t, c[0], c[1]).Routing(to)
		require.ErrorContains(t, err, fmt.Sprintf("SLUICE_SHARD_KEY is %q", c[0]))
		require.ErrorContains(t, err, c[2])
	}
	for key, want := range map[string]string{
		"cityHash64(id, name)": "it follows", "id % 3": "it follows", "javaHash(name)": "it follows", "cityHash64(toString(id))": "it follows",
		"hash(name)": "it follows", "name": "must be an integer", "intHash32(name)": "not supported", "cityHash64(k)": "not supported",
		"cityHash64(day)": "DEFAULT", "sum": "MATERIALIZED",
	} {
		_, err := shard.Options{}.Distributed(to, key)
		require.ErrorContains(t, err, "sharded by "+key+",")
		require.ErrorContains(t, err, want)
	}
	_, err := options(t, "name", "").Distributed(to, "id")
	require.ErrorContains(t, err, "Unset SLUICE_SHARD_KEY")

	to.Weights = []uint64{0, 0}
	_, err = shard.Options{}.Distributed(to, "id")
	require.ErrorContains(t, err, "no shard has a weight")

	to.Transformed = true
	_, err = shard.Options{}.Distributed(to, "id")
	require.ErrorContains(t, err, "an output of SLUICE_TRANSFORM")
	_, err = options(t, "sum", "").Routing(to)
	require.ErrorContains(t, err, "an output of SLUICE_TRANSFORM")
	_, err = options(t, "id", "").Routing(to)
	require.NoError(t, err, "a column of the input will do")
}

func TestQuotedKey(t *testing.T) {
	to := target("Int8", 2)
	to.Columns[0].Name = "a`b (c)"
	r, err := shard.Options{}.Distributed(to, "sipHash64(`a\\`b (c)`)")
	require.NoError(t, err)
	require.Equal(t, "a`b (c)", r.Key)
}

func TestOneShardTakesTheBlockAsItIs(t *testing.T) {
	to := target("Int8", 1)
	r, err := options(t, "k", "").Routing(to)
	require.NoError(t, err)
	require.Equal(t, shard.Routing{Shards: []string{"s0"}}, r)
	whole := block(t, to.Columns, "1")
	blocks, err := r.Split(whole)
	require.NoError(t, err)
	require.Same(t, whole, blocks[0])
}

// A pending batch holds its routing as JSON, which later builds must follow.
func TestStoredRoutings(t *testing.T) {
	to := target("Int32", 2)
	stored := func(text string) (r shard.Routing) {
		require.NoError(t, json.Unmarshal([]byte(`{"shards":["s0","s1"],`+text+`}`), &r))
		return r
	}
	for text, want := range map[string][]int{
		`"rule":"offset","size":2`:                  {0, 0, 1, 1},
		`"rule":"stripe","key":"k","size":2`:        {0, 1, 1, 0},
		`"weights":[2,2],"rule":"column","key":"k"`: {0, 1, 1, 0},
	} {
		require.Equal(t, want, place(t, stored(text), to, "1", "2", "3", "4"), text)
	}
	for text, want := range map[string]string{
		`"rule":"later","key":"k"`: "Upgrade sluice", `"rule":"hash","key":"gone"`: `column "gone"`, `"weights":[1],"rule":"offset"`: "1 weights for 2 shards",
	} {
		_, err := stored(text).Split(block(t, to.Columns, "1"))
		require.ErrorContains(t, err, want)
	}
}
