package fleet_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/coerce"
	jsonformat "sluice/coerce/json"
	"sluice/shard"
	"sluice/tests/testbed"
)

// keyed is rows with a key of each type that can be routed by, as sluice and as ClickHouse hold them.
type keyed struct {
	columns []coerce.Column
	block   *coerce.Block
	db      *testbed.Database
}

const keyedRows = 150

// randomKeys gives, for each type, a function that makes a value for a row.
func randomKeys() map[string]func(row int) string {
	random := rand.New(rand.NewPCG(5, 6))
	signed := func(bits int) func(int) string {
		return func(int) string { return fmt.Sprint(int64(random.Uint64()) >> (64 - bits)) }
	}
	unsigned := func(bits int) func(int) string {
		return func(int) string { return fmt.Sprint(random.Uint64() >> (64 - bits)) }
	}
	oneOf := func(values ...string) func(int) string {
		return func(row int) string { return values[row%len(values)] }
	}
	// Every length up to past 128 bytes, since the hashes change their ways with it.
	text := func(row int) string { return strings.Repeat("é", row/2) + "x"[:row%2] }
	fraction := func(int) string { return fmt.Sprint(float64(random.IntN(20_000)-10_000) / 4) }
	day := func(int) string {
		return fmt.Sprintf("20%02d-0%d-1%d", random.IntN(99), 1+random.IntN(9), random.IntN(9))
	}
	return map[string]func(int) string{
		"Int8": signed(8), "Int16": signed(16), "Int32": signed(32), "Int64": signed(64), "Int128": signed(64), "Int256": signed(64),
		"UInt8": unsigned(8), "UInt16": unsigned(16), "UInt32": unsigned(32), "UInt64": unsigned(64), "UInt128": unsigned(64), "UInt256": unsigned(64),
		"Bool": oneOf("true", "false"), "Float32": fraction, "Float64": fraction,
		"Decimal(9, 2)": fraction, "Decimal(18, 4)": fraction, "Decimal(38, 2)": fraction,
		"Date": day, "Date32": oneOf("1950-01-02", "2200-03-04"), "DateTime('UTC')": func(row int) string { return day(row) + " 01:02:03" },
		"DateTime64(3, 'UTC')": oneOf("1950-01-02 03:04:05.678", "2031-05-06 07:08:09.001"),
		"String":               text, "LowCardinality(String)": text, "FixedString(5)": oneOf("", "ab", "abcde"),
		`Enum8('a\'b' = -3, 'c, d' = 1)`: oneOf("a'b", "c, d"), "Enum16('a' = -300, 'b' = 300)": oneOf("a", "b"),
		"UUID": func(int) string {
			return fmt.Sprintf("%08x-0123-4567-89ab-%012x", random.Uint32(), random.Uint64()>>16)
		},
		"IPv4": func(row int) string { return fmt.Sprintf("200.0.%d.1", row) },
		"IPv6": oneOf("::1", "::ffff:1.2.3.4", "2001:db8::8:0:0:1", "1:0:2:3:4:5:6:7", "::", "::102:304", "::304", "::1:0"),
	}
}

func newKeyed(t *testing.T, db *testbed.Database) keyed {
	k, keys := keyed{db: db}, randomKeys()
	structure := []string{"n Int64"}
	for i, keyType := range slices.Sorted(maps.Keys(keys)) {
		k.columns = append(k.columns, coerce.Column{Name: fmt.Sprint("k", i), Type: keyType, Zone: "UTC"})
		structure = append(structure, fmt.Sprint("k", i, " ", keyType))
	}
	codec, err := coerce.NewCodec(jsonformat.Format{}, coerce.Options{})
	require.NoError(t, err)
	builder, err := codec.NewBuilder(k.columns)
	require.NoError(t, err)
	insert := "INSERT INTO keyed FORMAT JSONStringsEachRow\n"
	for row := range keyedRows {
		fields := map[string]string{"n": strconv.Itoa(row)}
		for _, c := range k.columns {
			fields[c.Name] = keys[c.Type](row)
		}
		message, err := json.Marshal(fields)
		require.NoError(t, err)
		require.NoError(t, builder.Add([]coerce.Record{{Offset: int64(row), Value: message}}))
		insert += string(message) + "\n"
	}
	require.Empty(t, builder.Result().Rejects)
	k.block = builder.Result().Block
	db.Exec(t, "CREATE TABLE keyed ("+strings.Join(structure, ", ")+") ENGINE = Memory", insert)
	return k
}

// placed gives each row's shard.
func (k keyed) placed(t *testing.T, r shard.Routing) []int64 {
	blocks, err := r.Split(k.block)
	require.NoError(t, err)
	shards := make([]int64, keyedRows)
	for i, block := range blocks {
		for row := range block.Rows() {
			shards[block.Origin(row).Offset] = int64(i)
		}
	}
	return shards
}

func TestHashesAgreeWithClickHouse(t *testing.T) {
	t.Parallel()
	k := newKeyed(t, testbed.SharedClickHouse(t).Database(t))
	// With a prime number of shards, every bit of a hash counts.
	target := shard.Target{Shards: make([]string, 101), Columns: k.columns}
	var byHash shard.Options
	require.NoError(t, byHash.Policy.UnmarshalText([]byte("hash")))
	checked := 0
	for _, c := range k.columns {
		routings := map[string]shard.Routing{}
		byHash.Key = c.Name
		if r, err := byHash.Routing(target); err == nil {
			routings["xxHash64(toString("+c.Name+"))"] = r
		}
		for _, function := range shard.Functions() {
			if r, err := (shard.Options{}).Distributed(target, function+"("+c.Name+")"); err == nil {
				routings[function+"("+c.Name+")"] = r
			}
		}
		keys := slices.Sorted(maps.Keys(routings))
		rows := k.db.Rows(t, "SELECT "+strings.Join(keys, " % 101, ")+" % 101 FROM keyed ORDER BY n")
		for i, key := range keys {
			for row, got := range k.placed(t, routings[key]) {
				require.Equal(t, rows[row][i], fmt.Sprint(got), "%s of a %s, row %d", key, c.Type, row)
			}
			checked++
		}
	}
	require.Greater(t, checked, 400)
}

func TestRowsGoWhereADistributedTablePutsThem(t *testing.T) {
	t.Parallel()
	// The cluster's shards are databases of one server.
	addr, weights := testbed.FreeAddr(), []uint64{2, 0, 1, 4}
	host, port, _ := net.SplitHostPort(addr)
	var shards, union []string
	for i, weight := range weights {
		shards = append(shards, fmt.Sprintf("<shard><weight>%d</weight><replica><host>%s</host><port>%s</port>"+
			"<default_database>s%d</default_database></replica></shard>", weight, host, port, i))
		union = append(union, fmt.Sprintf("SELECT n, %d AS shard FROM s%[1]d.local", i))
	}
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{Addr: addr, XML: "<remote_servers><weighted>" + strings.Join(shards, "") + "</weighted></remote_servers>"})
	k := newKeyed(t, server.Database(t))
	for i := range weights {
		server.NamedDatabase(t, fmt.Sprint("s", i)).Exec(t, "CREATE TABLE local AS "+k.db.Name+".keyed")
	}
	var keys []string
	for _, c := range k.columns {
		if c.Type == "Bool" || strings.Contains(c.Type, "Int") && len(strings.TrimLeft(c.Type, "UInt")) < 3 {
			keys = append(keys, c.Name)
		}
		if c.Type == "String" || c.Type == "Int32" {
			keys = append(keys, "cityHash64("+c.Name+")", "xxHash32("+c.Name+")")
		}
	}
	for _, key := range keys {
		k.db.Exec(t, "CREATE OR REPLACE TABLE spread AS keyed ENGINE = Distributed(weighted, '', local, "+key+")",
			"INSERT INTO spread SELECT * FROM keyed SETTINGS distributed_foreground_insert = 1")
		r, err := shard.Options{}.Distributed(shard.Target{Shards: make([]string, len(weights)), Weights: weights, Columns: k.columns}, key)
		require.NoError(t, err)
		require.Equal(t, k.db.Ints(t, "SELECT shard FROM ("+strings.Join(union, " UNION ALL ")+") ORDER BY n"), k.placed(t, r), key)
		for i := range weights {
			k.db.Exec(t, fmt.Sprintf("TRUNCATE s%d.local", i))
		}
	}
}
