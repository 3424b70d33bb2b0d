package formats_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestWhatClickHouseWritesIsReadBack(t *testing.T) {
	t.Parallel()
	const columns = `id UInt64, s String, maybe Nullable(String), at DateTime64(3, 'UTC'), price Decimal(18, 4), f Float64, ok Bool,
		list Array(Nullable(String)), m Map(String, Array(Int8)), ip IPv6`
	const rows = `SELECT number, s, if(number % 2, s, NULL), toDateTime64(1935817689.123 + number, 3, 'UTC'), toDecimal64(number, 4) / -7, number / 3, number % 2,
		[s, NULL], map(s, [-1, 2]), toIPv6('::1') FROM (
			SELECT number, ['', 'a,b', 'it''s "so"', 'tab\there', 'two\r\nlines', 'C:\\new', '\\N', ' é ', '[''a\\n'']', '"q"'][number + 1] AS s FROM numbers(10))`
	for theirs, settings := range map[string]testbed.Settings{
		"CSV":          {"FORMAT": "csv"},
		"CSVWithNames": {"FORMAT": "csv"},
		"TSV":          {"FORMAT": "tsv", "CSV_QUOTE": "none"},
		"TSVWithNames": {"FORMAT": "tsv", "CSV_QUOTE": "none", "CSV_HEADER": "true"},
	} {
		t.Run(theirs, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, columns, settings)
			p.db.Exec(t, "CREATE TABLE source AS events", "INSERT INTO source "+rows)
			written, err := p.db.Try("SELECT * FROM source FORMAT " + theirs)
			require.NoError(t, err)
			p.topic.Send(t, written)
			p.run(t)
			require.Empty(t, p.rows(t, "SELECT reason FROM sluice_dead_letters"))
			require.Equal(t, p.rows(t, "SELECT * FROM source ORDER BY id"), p.rows(t, "SELECT * FROM events ORDER BY id"))
		})
	}
}

func TestASpreadsheetsExportIsRejectedUntilItIsDescribed(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "id UInt8, name String, size Nullable(UInt16), source String DEFAULT 'none'", testbed.Settings{"FORMAT": "csv"})
	p.topic.Send(t, "Ren\xe9;x;1;NULL\r\n;;;\r\n\"a;b\";y;2;300\r\n", "Elm;z;3;70000")
	p.run(t)
	require.Empty(t, p.rows(t, "SELECT * FROM events"))
	require.Equal(t, []string{"0|malformed|", "1|malformed|"}, p.deadLetters(t))

	p.settings = p.settings.With(testbed.Settings{
		"CSV_DELIMITER": ";", "CSV_ENCODING": "windows-1252", "CSV_COLUMNS": "name,-,id,size", "CSV_NULL": "NULL", "CSV_EMPTY_ROWS": "skip",
	})
	p.run(t, "redrive")
	require.Equal(t, []string{`1|René|\N|none`, "2|a;b|300|none"}, p.rows(t, "SELECT * FROM events ORDER BY id"))
	require.Equal(t, []string{"1|out_of_range|size"}, p.deadLetters(t))
}

func TestRaw(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "_offset Int64, _key String, _content String, _headers Map(String, String)", testbed.Settings{"FORMAT": "raw"})
	p.topic.Produce(t,
		&testbed.Record{Key: []byte{0xff}, Value: []byte("\xef\xbb\xbf\x00\r\n"), Headers: []testbed.Header{{Key: "h", Value: []byte("v")}}},
		&testbed.Record{Value: []byte(" ")},
		&testbed.Record{Key: []byte("gone")})
	p.run(t)
	require.Equal(t, []string{"0|FF|EFBBBF000D0A|{'h':'v'}", "1||20|{}"}, p.rows(t, "SELECT _offset, hex(_key), hex(_content), _headers FROM events ORDER BY _offset"))
}
