package cdc_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// column is a column of a source table. Source and copy spell a value of it as text, in
// the two databases, and have a ? for its name.
type column struct {
	name, typ string
	draw      func(*rand.Rand) string
	source    string
	// stored is the type that its copy must get.
	stored, copy string
}

func oneOf(literals ...string) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return literals[r.IntN(len(literals))] }
}

// whole draws integers of so many bits, and often their borders.
func whole(bits int) func(*rand.Rand) string {
	return func(r *rand.Rand) string {
		return fmt.Sprint([]int64{-1 << 63, 1<<63 - 1, 0, int64(r.Uint64()), int64(r.Uint64())}[r.IntN(5)] >> (64 - bits))
	}
}

func natural(bits int) func(*rand.Rand) string {
	return func(r *rand.Rand) string {
		return fmt.Sprint([]uint64{1<<64 - 1, 0, r.Uint64(), r.Uint64()}[r.IntN(4)] >> (64 - bits))
	}
}

func digits(r *rand.Rand, n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = byte('0' + r.IntN(10))
	}
	return string(text)
}

func decimal(before, after int) func(*rand.Rand) string {
	return func(r *rand.Rand) string {
		return oneOf("", "-")(r) + digits(r, 1+r.IntN(before)) + "." + digits(r, after)
	}
}

// moment draws times between two years, and often those around the epoch.
func moment(from, to int, layout string) func(*rand.Rand) string {
	first, last := time.Date(from, 1, 2, 0, 0, 0, 0, time.UTC).UnixMicro(), time.Date(to, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	return func(r *rand.Rand) string {
		micros := first + r.Int64N(last-first)
		if r.IntN(4) == 0 {
			micros = max(first, (r.Int64N(2e13)-1e13)>>r.IntN(44))
		}
		return "'" + time.UnixMicro(micros).UTC().Format(layout) + "'"
	}
}

// large draws a value that PostgreSQL keeps out of its row, or now and then a small one.
func large(format string) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return fmt.Sprintf(format, digits(r, 6), []int{1, 700, 700}[r.IntN(3)]) }
}

const (
	micros = "2006-01-02 15:04:05.000000"
	millis = "2006-01-02 15:04:05.000"
)

var (
	// Some of these look like values of other types.
	words  = oneOf("''", "'ash'", "'2031-02-03 04:05:06'", "'it''s \"so\"'", "'blåbær 🌿'", "'NULL'", "' 42 '", "'{\"a\":1}'", "'10.0.0.1'")
	floats = func(r *rand.Rand) string { return fmt.Sprint(float64(r.IntN(2e5)-1e5) / 8) }
	uuids  = func(r *rand.Rand) string { return "'" + digits(r, 8) + "-abcd-4ef0-8123-" + digits(r, 12) + "'" }
	trees  = oneOf(`'{"a": [1, 2.5, null], "b": {"c": "d"}}'`, `'[1, "two"]'`, `'"text"'`, `'{}'`)
)

var postgresColumns = []column{
	{"flag", "boolean", oneOf("true", "false"), "?::text", "Nullable(Bool)", "?"},
	{"small", "smallint NOT NULL", whole(16), "?", "Int16", "?"},
	{"medium", "integer DEFAULT 7", whole(32), "?", "Nullable(Int32) DEFAULT 7", "?"},
	{"big", "bigint", whole(64), "?", "Nullable(Int64)", "?"},
	{"single", "real", floats, "?::float8", "Nullable(Float32)", "toFloat64(?)"},
	{"precise", "double precision", func(r *rand.Rand) string { return oneOf(floats(r), "0.1", "'NaN'", "'-Infinity'")(r) }, "replace(lower(?::text), 'inity', '')", "Nullable(Float64)", "?"},
	{"price", "numeric(12, 2) NOT NULL DEFAULT 9.95", decimal(10, 2), "trim_scale(?)", "Decimal(12, 2) DEFAULT '9.95'", "?"},
	{"wide", "numeric(50, 10)", decimal(40, 10), "trim_scale(?)", "Nullable(Decimal(50, 10))", "?"},
	{"free", "numeric", decimal(20, 15), "trim_scale(?)", "Nullable(Decimal(76, 38))", "?"},
	{"name", "varchar(40) NOT NULL DEFAULT 'it'", words, "?", "String DEFAULT 'it'", "?"},
	{"code", "char(3)", oneOf("'abc'", "'xyz'"), "?", "Nullable(String)", "?"},
	{"note", "text", words, "?", "Nullable(String)", "?"},
	{"day", "date", moment(1900, 2299, time.DateOnly), "?", "Nullable(Date32)", "?"},
	{"seen", "timestamp", moment(1900, 2299, micros), "to_char(?, 'YYYY-MM-DD HH24:MI:SS.US')", "Nullable(DateTime64(6, 'UTC'))", "?"},
	{"coarse", "timestamp(3) NOT NULL", moment(1900, 2299, millis), "to_char(?, 'YYYY-MM-DD HH24:MI:SS.MS')", "DateTime64(3, 'UTC')", "?"},
	{"zoned", "timestamptz", moment(1900, 2299, micros+" PST"), "to_char(?, 'YYYY-MM-DD HH24:MI:SS.US')", "Nullable(DateTime64(6, 'UTC'))", "?"},
	{"clock", "time", moment(2000, 2001, "15:04:05.000000"), "?", "Nullable(String)", "?"},
	{"span", "interval", oneOf("'3 days 00:00:00.000001'", "'-90 minutes'", "'0'"), "(extract(epoch from ?) * 1e6)::bigint", "Nullable(Int64)", "?"},
	{"token", "uuid", uuids, "?", "Nullable(UUID)", "?"},
	{"address", "inet", oneOf("'10.1.2.3'", "'2001:db8::1'"), "host(?)", "Nullable(String)", "?"},
	{"mood", "mood", oneOf("'sad'", "'glad'"), "?", "LowCardinality(Nullable(String))", "?"},
	{"mask", "bit(30)", func(r *rand.Rand) string { return natural(30)(r) + "::bit(30)" }, "?::bigint", "Nullable(UInt64)", "?"},
	{"tree", "jsonb", trees, "?", "Nullable(String)", "?"},
	{"body", "text", large("repeat('%s''\\', %d)"), "md5(?)", "Nullable(String)", "lower(hex(MD5(?)))"},
	{"blob", "bytea", large("decode(repeat('00ff%s', %d), 'hex')"), "md5(?)", "Nullable(String)", "lower(hex(MD5(?)))"},
	{"document", "jsonb", large("jsonb_build_object('k', repeat('%s', %d))"), "md5(?::text)", "Nullable(String)", "lower(hex(MD5(?)))"},
	{"counts", "integer[] NOT NULL", large("array_fill(%s, ARRAY[%d]) || NULL::int"), "md5(array_to_string(?, ',', '*'))", "Array(Nullable(Int32))", joined},
	{"tags", "text[] NOT NULL", large("array_fill('%s''é\\'::text, ARRAY[%d])"), "md5(array_to_string(?, ',', '*'))", "Array(Nullable(String))", joined},
}

const joined = "lower(hex(MD5(arrayStringConcat(arrayMap(x -> ifNull(toString(x), '*'), ?), ','))))"

var mysqlColumns = []column{
	{"tiny", "tinyint NOT NULL", whole(8), "?", "Int16", "?"},
	{"small", "smallint unsigned", natural(16), "?", "Nullable(Int32)", "?"},
	{"medium", "int DEFAULT 7", whole(32), "?", "Nullable(Int32) DEFAULT 7", "?"},
	{"plus", "int unsigned", natural(32), "?", "Nullable(Int64)", "?"},
	{"big", "bigint", whole(64), "?", "Nullable(Int64)", "?"},
	{"huge", "bigint unsigned", natural(64), "?", "Nullable(Decimal(20, 0))", "?"},
	// A snapshot reads six digits of a float.
	{"single", "float", oneOf("0", "-1593.5", "0.125", "65536"), "CAST(? AS DOUBLE)", "Nullable(Float32)", "toFloat64(?)"},
	{"precise", "double", floats, "?", "Nullable(Float64)", "?"},
	{"price", "decimal(12, 2) NOT NULL DEFAULT 9.95", decimal(10, 2), "?", "Decimal(12, 2) DEFAULT '9.95'", "toDecimalString(?, 2)"},
	{"wide", "decimal(50, 10)", decimal(40, 10), "?", "Nullable(Decimal(50, 10))", "toDecimalString(?, 10)"},
	{"name", "varchar(40) NOT NULL DEFAULT 'new'", words, "?", "String DEFAULT 'new'", "?"},
	{"note", "text", words, "?", "Nullable(String)", "?"},
	{"day", "date", moment(1900, 2299, time.DateOnly), "?", "Nullable(Date32)", "?"},
	{"seen", "datetime(6)", moment(1900, 2299, micros), "?", "Nullable(DateTime64(6, 'UTC'))", "?"},
	{"coarse", "datetime(3) NOT NULL", moment(1900, 2299, millis), "?", "DateTime64(3, 'UTC')", "?"},
	{"zoned", "timestamp(6) NULL", moment(1970, 2038, micros), "?", "Nullable(DateTime64(6, 'UTC'))", "?"},
	{"clock", "time(6)", oneOf("'04:05:06.000007'", "'838:59:58.123456'", "'23:59:59.999999'"), "?", "Nullable(String)", "?"},
	{"vintage", "year", oneOf("1901", "2031", "2155"), "?", "Nullable(Int32)", "?"},
	{"mood", "enum('sad', 'glad')", oneOf("'sad'", "'glad'"), "?", "LowCardinality(Nullable(String))", "?"},
	{"colours", "set('red', 'green')", oneOf("''", "'red'", "'red,green'"), "?", "Nullable(String)", "?"},
	{"flag", "bit(1)", oneOf("0", "1"), "? + 0", "Nullable(Bool)", "toUInt8(?)"},
	{"mask", "bit(30)", natural(30), "? + 0", "Nullable(UInt64)", "?"},
	{"tree", "json", trees, "REPLACE(?, ' ', '')", "Nullable(String)", "replaceAll(?, ' ', '')"},
	{"raw", "varbinary(20)", oneOf("x''", "x'00ff80'", "x'c328'"), "HEX(?)", "Nullable(String)", "hex(?)"},
	{"blob", "mediumblob", large("UNHEX(REPEAT('00ff%s', %d))"), "LENGTH(?) * 4294967296 + CRC32(?)", "Nullable(String)", "length(?) * 4294967296 + CRC32(?)"},
}

// A document's values are extended JSON, and its types are guessed from them.
var mongoColumns = []column{
	{"flag", "", oneOf("true", "false"), "", "Nullable(Bool)", "?"},
	{"medium", "", whole(32), "", "Nullable(Int64)", "?"},
	{"big", "", wrapped("$numberLong", whole(64)), "", "Nullable(Int64)", "?"},
	{"precise", "", wrapped("$numberDouble", floats), "", "Nullable(Float64)", "?"},
	{"price", "", wrapped("$numberDecimal", decimal(10, 2)), "", "Nullable(Decimal(76, 38))", "toDecimalString(?, 2)"},
	{"name", "", oneOf(`""`, `"ash"`, `"it's \"so\""`, `"blåbær 🌿"`), "", "Nullable(String)", "?"},
	{"owner", "", wrapped("$oid", func(r *rand.Rand) string { return "abcdef" + digits(r, 18) }), "", "Nullable(String)", "?"},
	{"seen", "", wrapped("$date", moment(1900, 2299, "2006-01-02T15:04:05.000Z")), "", "Nullable(DateTime64(6))", "concat(replaceOne(left(toString(toTimeZone(?, 'UTC')), 23), ' ', 'T'), 'Z')"},
}

func wrapped(name string, draw func(*rand.Rand) string) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return fmt.Sprintf("{%q: %q}", name, strings.Trim(draw(r), "'")) }
}

// added is the column that each source gains on the way.
var added = column{"later", "integer NOT NULL DEFAULT 5", whole(32), "?", "Int32 DEFAULT 5", "?"}
