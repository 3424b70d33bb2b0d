package formats_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

type previewed struct {
	CreateTable             string `json:"create_table"`
	Records, Rows, Rejected int
	Messages                []struct {
		Partition     int32
		Offset        int64
		Cause, Column string
		Rows          [][]struct {
			Column string
			Value  *string
		}
	}
}

func (p pipeline) preview(t *testing.T, args ...string) (report previewed) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(p.run(t, append([]string{"preview", "--json"}, args...)...).Stdout), &report))
	return report
}

// shown spells each message as its offset, and its reject or its rows' values.
func (r previewed) shown() (lines []string) {
	for _, m := range r.Messages {
		line := fmt.Sprintf("%d:%s", m.Offset, m.Cause)
		for _, row := range m.Rows {
			for _, v := range row {
				if v.Value == nil {
					v.Value = new("NULL")
				}
				line += " " + v.Column + "=" + *v.Value
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func TestPreviewShowsRowsAndRejectsAndWritesNothing(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "n UInt8, note Nullable(String), tags Array(String), twice UInt16 DEFAULT n * 2, CONSTRAINT lucky CHECK n != 13",
		testbed.Settings{"KAFKA_GROUP": testbed.Unique("group")})
	p.topic.Send(t, `{"n":1,"note":"a\u001b[2J","tags":["x"]}`, `[{"n":2},{"n":3,"twice":0}]`, `{"n":13}`, `{"n":4}`, `{"n":260}`)

	report := p.preview(t, "--show", "3")
	require.Equal(t, []string{
		"0: n=1 note=a\x1b[2J tags=['x'] twice=2",
		"1: n=2 note=NULL tags=[] twice=4 n=3 note=NULL tags=[] twice=0",
		"2:refused",
		"4:out_of_range",
	}, report.shown())
	require.Equal(t, 5, report.Records)
	require.Empty(t, report.CreateTable)

	text := p.run(t, "preview").Stdout
	require.Contains(t, text, "rejected as out_of_range in column n")
	require.NotContains(t, text, "\x1b")
	require.Equal(t, []string{"events"}, p.db.Strings(t, "SHOW TABLES"))
	require.Zero(t, p.db.Int(t, "SELECT count() FROM events"))
	require.Equal(t, []int64{-1}, p.topic.Committed(t, p.settings["KAFKA_GROUP"]))
}

func TestPreviewRunsTheTransform(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "n UInt8", testbed.Settings{"INPUT_COLUMNS": "d UInt8", "TRANSFORM": "SELECT intDiv(100, d) AS n FROM input WHERE d != 7"})
	p.topic.Send(t, `{"d":4}`, `{"d":7}`, `{"d":0}`)
	require.Equal(t, []string{"0: n=25", "1:", "2:refused"}, p.preview(t).shown())
	require.Contains(t, p.run(t, "preview").Stdout, "filtered out by the transform")
}

func TestPreviewFromAnyStart(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "n UInt8", testbed.Settings{"KAFKA_GROUP": testbed.Unique("group")})
	began := time.Now().Add(-time.Hour)
	for n := range 10 {
		record := &testbed.Record{Value: fmt.Appendf(nil, `{"n":%d}`, n), Timestamp: began.Add(time.Duration(n) * time.Minute)}
		p.topic.Produce(t, record)
	}
	p.topic.Begin(t, p.topic.Records(`{"n":10}`, `{"n":11}`, `{"n":12}`)...).Abort(t)
	p.topic.Commit(t, p.settings["KAFKA_GROUP"], 6)
	two := func(args ...string) []string {
		return p.preview(t, append(args, "--sample", "2", "--show", "2")...).shown()
	}

	require.Equal(t, []string{"0: n=0", "1: n=1"}, two())
	require.Equal(t, []string{"8: n=8", "9: n=9"}, two("--from", "latest"))
	require.Equal(t, []string{"3: n=3", "4: n=4"}, two("--from", began.Add(150*time.Second).Format(time.RFC3339)))
	require.Equal(t, []string{"6: n=6", "7: n=7"}, two("--from", "committed"))
	require.Equal(t, []string{"9: n=9"}, two("--partition", "0", "--offset", "9"))
	require.Contains(t, p.run(t, "preview", "--offset", "99").Stdout, "hold no message")
	require.Equal(t, 2, testbed.RunSluice(t, p.settings, "preview", "--partition", "1").Code)
}

func TestTheProposedTableLoadsItsSample(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	text := func(values ...string) (records []*testbed.Record) {
		for _, value := range values {
			records = append(records, &testbed.Record{Value: []byte(value)})
		}
		return records
	}
	for format, c := range map[string]struct {
		records    []*testbed.Record
		query      string
		want       []string
		definition string
	}{
		"json": {
			text(`{"id":1,"at":"2031-05-06T07:08:09Z","index":{"k":[1]},"a b`+"`"+`; DROP":"x"}`, `{"id":2,"at":"2031-06-06T07:08:09Z","late":0.5}`),
			"id + 1, toMonth(at), `a b\\`; DROP`", []string{"2|5|x", `3|6|\N`}, "PARTITION BY toYYYYMM(`at`)",
		},
		"csv":      {text("id,name\n1,Ash\n2,Elm\n"), "id + 1, name, _row", []string{"2|Ash|0", "3|Elm|1"}, "ORDER BY (`_topic`, `_partition`, `_offset`)"},
		"tsv":      {text("1\tAsh", "2\tElm"), "c1 + 1, c2", []string{"2|Ash", "3|Elm"}, "`c2`"},
		"raw":      {text("anything"), "_content", []string{"anything"}, "`_key`"},
		"avro":     {[]*testbed.Record{serialize(t, orders(t, r), newOrder(1, 30))}, "price, toMonth(at), counts['k']", []string{"-1234567890123456.78|5|2"}, "`day` Date"},
		"protobuf": {[]*testbed.Record{serialize(t, protoSerializer(t, r), protoOrder(t, fullOrder))}, "id + 1, state, deltas", []string{"2|PAID|[-1,2]"}, "`labels` Map("},
	} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, "", testbed.Settings{"FORMAT": format, "SCHEMA_REGISTRY_URL": r.url})
			p.topic.Produce(t, c.records...)
			report := p.preview(t)
			require.Contains(t, report.CreateTable, c.definition)
			require.NotEmpty(t, report.Messages[0].Rows)
			p.db.Exec(t, p.run(t, "preview", "--sql").Stdout)
			p.run(t)
			require.Equal(t, c.want, p.rows(t, "SELECT "+c.query+" FROM events ORDER BY _offset, _row"))
		})
	}
}

func TestPreviewNeedsNoClickHouse(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "", nil)
	p.settings = p.settings.With(testbed.Settings{"CLICKHOUSE_DSN": "", "TABLE": ""})
	p.topic.Send(t, "1,Ash")
	require.Contains(t, p.run(t, "preview").Stdout, "no table to propose")
	require.Equal(t, 1, testbed.RunSluice(t, p.settings, "preview", "--sql").Code)
	p.topic.Send(t, `{"n":1}`)
	require.Contains(t, p.run(t, "preview").Stdout, "CREATE TABLE `"+strings.ReplaceAll(p.topic.Name, "-", "_")+"`")
}
