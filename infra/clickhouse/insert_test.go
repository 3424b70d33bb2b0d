package clickhouse_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/tests/testbed"
)

// events defines a safe table of these columns.
func events(columns string) string {
	return "CREATE TABLE events (" + columns + ") ENGINE = MergeTree ORDER BY tuple()" + window
}

func TestADefaultIsTakenForItsRowAlone(t *testing.T) {
	for name, c := range map[string]struct {
		columns, selected string
		messages          []string
		want              []string
	}{
		"of every kind of type": {
			"n UInt8, s LowCardinality(String) DEFAULT 'none', u Nullable(Int32) DEFAULT 5, a Array(UInt8) DEFAULT [n], m Map(String, UInt8) DEFAULT map('k', n), " +
				"p Tuple(x UInt8, y String) DEFAULT (n, 'y'), e Enum8('a' = 1, 'b' = 2) DEFAULT 'b', d Decimal(9, 2) DEFAULT 1.5, f FixedString(2) DEFAULT 'ab'",
			"s, u, a, m, p, e, d, f",
			[]string{`{"n":1}`, `{"n":2,"s":"x","u":null,"a":[],"m":{},"p":{"x":0,"y":""},"e":"a","d":0,"f":"cd"}`},
			[]string{`('none',5,[1],{'k':1},(1,'y'),'b',1.5,'ab')`, `('x',NULL,[],{},(0,''),'a',0,'cd')`},
		},
		"of the open types": {
			`n UInt8, j JSON DEFAULT '{"k":1}', v Variant(String, UInt64) DEFAULT 'none', y Dynamic DEFAULT 3`, "toString(j), v, y",
			[]string{`{"n":1}`, `{"n":2,"j":{"day":"2031-02-30"},"v":7,"y":"z"}`},
			[]string{`('{"k":1}','none',3)`, `('{"day":"2031-02-30"}',7,'z')`},
		},
		"that rests on other defaults, in any order": {
			"n UInt8, c UInt16 DEFAULT b + 100, b UInt16 DEFAULT a + 10, a UInt16 DEFAULT n", "a, b, c",
			[]string{`{"n":1}`, `{"n":2,"a":5}`, `{"n":3,"b":7}`, `{"n":4,"c":0}`},
			[]string{"(1,11,111)", "(5,15,115)", "(3,7,107)", "(4,14,0)"},
		},
		"that rests on columns that are not stored or not sent": {
			"n UInt8, raw String EPHEMERAL, scale UInt8 EPHEMERAL 2, m UInt64 MATERIALIZED length(raw) * scale, twice UInt64 ALIAS m * 2, d UInt64 DEFAULT twice + 1", "m, d",
			[]string{`{"n":1,"raw":"abc"}`, `{"n":2,"raw":"abc","scale":1,"d":0}`},
			[]string{"(6,13)", "(3,0)"},
		},
		"that would throw on other rows": {
			"n UInt8, text String, parsed UInt8 DEFAULT toUInt8(text)", "text, parsed",
			[]string{`{"n":1,"text":"7"}`, `{"n":2,"text":"x","parsed":9}`},
			[]string{"('7',7)", "('x',9)"},
		},
		"of columns with odd names": {
			"n UInt8, `it's \\`a\\`` String DEFAULT 'FORMAT ?', `g.x` Array(UInt8) DEFAULT [n], size UInt64 DEFAULT length(g.x) + length(`it's \\`a\\``), p Tuple(k UInt8), k UInt8 DEFAULT p.k", "size, k",
			[]string{`{"n":1,"p":{"k":4}}`, "{\"n\":2,\"it's `a`\":\"\",\"g.x\":[1,2],\"k\":1}"},
			[]string{"(9,4)", "(2,1)"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, clickhouse.Config{}, events(c.columns))
			table := r.describe()
			_, err := r.target.DryRun(t.Context(), table, r.block(table, c.messages...))
			require.NoError(t, err)
			require.Equal(t, len(c.messages), r.load(c.messages...).Rows)
			require.Equal(t, c.want, r.Strings(t, "SELECT toString(("+c.selected+")) FROM events ORDER BY n"))
		})
	}
}

func TestADryRunRefusesWhatTheInsertDoes(t *testing.T) {
	narrowing := func(input string) clickhouse.Config {
		return clickhouse.Config{InputColumns: "v " + input, Transform: "SELECT v FROM input"}
	}
	for name, c := range map[string]struct {
		cfg              clickhouse.Config
		table, good, bad string
	}{
		"a default":             {table: events("v String, d UInt8 DEFAULT toUInt8(v)"), good: `"1"`, bad: `"x"`},
		"a materialized column": {table: events("v UInt8, m UInt8 MATERIALIZED intDiv(1, v)"), good: "1", bad: "0"},
		"a constraint":          {table: events("v UInt8, m UInt8 MATERIALIZED v, CONSTRAINT `a, b` CHECK m IN (1, 2), CONSTRAINT c ASSUME v > 5"), good: "1", bad: "3"},
		"a NULL constraint":     {table: events("v Nullable(UInt8), CONSTRAINT c CHECK v > 0"), good: "1", bad: "null"},
		"a partition key":       {table: "CREATE TABLE events (v UInt8) ENGINE = MergeTree PARTITION BY (intDiv(1, v), v) ORDER BY v" + window, good: "1", bad: "0"},
		"a sorting key":         {table: "CREATE TABLE events (v String) ENGINE = MergeTree ORDER BY (v, toUInt8(v))" + window, good: `"1"`, bad: `"x"`},
		"a skipping index":      {table: events("v String, INDEX i toUInt8(v) TYPE minmax"), good: `"1"`, bad: `"x"`},
		"the transform":         {clickhouse.Config{InputColumns: "v String", Transform: "SELECT toUInt8(v) AS n FROM input"}, events("n UInt8"), `"1"`, `"x"`},
		"a large integer":       {narrowing("Int64"), events("v UInt8"), "255", "260"},
		"a negative integer":    {narrowing("Nullable(Int64)"), events("v Nullable(UInt32)"), "null", "-1"},
		"a fraction":            {narrowing("Float64"), events("v Int32"), "2.0", "2.5"},
		"a number in text":      {narrowing("String"), events("v UInt8"), `"255"`, `"260"`},
		"an array's member":     {narrowing("Array(Int64)"), events("v Array(UInt8)"), "[255]", "[260]"},
		"a map's value":         {narrowing("Map(String, Int64)"), events("v Map(String, UInt8)"), `{"k":255}`, `{"k":260}`},
		"a large decimal":       {narrowing("Decimal(18, 2)"), events("v UInt8"), "255", "260"},
		"a late time":           {narrowing("DateTime64(3, 'UTC')"), events("v DateTime('UTC')"), `"2031-01-01T00:00:00.5Z"`, `"2200-01-01T00:00:00Z"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.cfg, c.table)
			table := r.describe()
			good, bad := `{"v":`+c.good+`}`, `{"v":`+c.bad+`}`
			_, err := r.target.Insert(t.Context(), insertOf(table, "a", r.block(table, good, bad)))
			require.False(t, as[*handler.RefusedError](t, err).Heavy)
			_, err = r.target.DryRun(t.Context(), table, r.block(table, good, bad))
			require.False(t, as[*handler.RefusedError](t, err).Heavy)
			origins, err := r.target.DryRun(t.Context(), table, r.block(table, good))
			require.NoError(t, err)
			require.Nil(t, origins)
			require.Zero(t, r.Int(t, "SELECT count() FROM events"))
			r.load(good)
		})
	}
}

func TestATransformMatchesColumnsByName(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{
		InputColumns: "id UInt32, tags Array(String), note Nullable(String), level UInt8 DEFAULT id + 1,\r\n" + positions + ",\r\n",
		Transform: "WITH 10 AS factor -- a comment\nSELECT note, tag, level, id * factor AS id, _topic, _partition, _offset, _batch " +
			"FROM input ARRAY JOIN tags AS tag WHERE tag != 'drop';",
	}, events("id UInt16, level UInt8, tag LowCardinality(String), note String DEFAULT concat('of ', tag), size UInt64 DEFAULT length(tag), "+positions))
	messages := []string{`{"id":1,"tags":["a","drop","bc"]}`, `{"id":2,"tags":[]}`, `{"id":3,"level":0,"tags":["d"],"note":"mine"}`}
	require.Equal(t, 3, r.load(messages...).Rows)
	require.Equal(t, [][]string{{"10", "2", "a", "of a", "1"}, {"10", "2", "bc", "of bc", "2"}, {"30", "0", "d", "mine", "1"}},
		r.Rows(t, "SELECT id, level, tag, note, size FROM events ORDER BY tag"))
	require.Zero(t, r.load(messages[1]).Rows)

	table := r.describe()
	require.Empty(t, table.NoEvidence)
	origins, err := r.target.DryRun(t.Context(), table, r.block(table, messages...))
	require.NoError(t, err)
	require.Equal(t, []coerce.Origin{{Topic: "t"}, {Topic: "t"}, {Topic: "t", Offset: 2}}, origins)
}

func TestAWrongTransformIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	database := testbed.SharedClickHouse(t).Database(t)
	database.Exec(t, events("n UInt8, m UInt8 MATERIALIZED n"))
	for want, cfg := range map[string]clickhouse.Config{
		"SLUICE_INPUT_COLUMNS does not work":         {InputColumns: "n Strnig"},
		"SLUICE_TRANSFORM does not work: Unknown":    {Transform: "SELECT nope AS n FROM input"},
		"gives `plus(n, 1)`, which is no column":     {Transform: "SELECT n + 1 FROM input"},
		"computes itself (MATERIALIZED)":             {Transform: "SELECT n AS m FROM input"},
		"SLUICE_TRANSFORM does not work":             {InputColumns: "a Array(UInt8)", Transform: "SELECT a AS n FROM input"},
		"a SLUICE_CLICKHOUSE_SETTING_ is refused":    {Settings: map[string]string{"MAX_MEMORY_USGAE": "1"}},
		"SLUICE_CLICKHOUSE_SETTING_ is refused: Can": {Settings: map[string]string{"MAX_MEMORY_USAGE": "much"}},
	} {
		require.Contains(t, rigOn(t, database, cfg).refusal(), want)
	}
}

func TestATokenHoldsThroughViewsFromANullTable(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{},
		"CREATE TABLE events (n UInt64, d UInt8 DEFAULT 1) ENGINE = Null",
		"CREATE TABLE hop (n UInt64) ENGINE = Null",
		"CREATE TABLE both (n UInt64) ENGINE = MergeTree PARTITION BY n % 2 ORDER BY n"+window,
		"CREATE MATERIALIZED VIEW first TO both AS SELECT n FROM events",
		"CREATE MATERIALIZED VIEW second TO hop AS SELECT n + 10 AS n FROM events",
		"CREATE MATERIALIZED VIEW third TO both AS SELECT n FROM hop",
		"CREATE MATERIALIZED VIEW sums ENGINE = SummingMergeTree ORDER BY k"+window+" AS SELECT 1 AS k, sum(n) AS total FROM both GROUP BY k")
	require.Equal(t, 2, r.load(`{"n":1}`, `{"n":2}`).Rows)
	r.load(`{"n":1}`, `{"n":2}`)
	testbed.RequireSame(t, "both", []int64{1, 2, 11, 12, 1, 2, 11, 12}, r.Ints(t, "SELECT n FROM both"))
	require.Equal(t, int64(52), r.Int(t, "SELECT sum(total) FROM sums"))
}

func TestATokenFinishesABatchAfterItsViewWasMended(t *testing.T) {
	t.Parallel()
	const view = "CREATE MATERIALIZED VIEW %s TO %s AS SELECT %s AS n FROM events"
	r := newRig(t, clickhouse.Config{}, events("n UInt8"),
		"CREATE TABLE a AS events", "CREATE TABLE b AS events", fmt.Sprintf(view, "to_a", "a", "n"), fmt.Sprintf(view, "to_b", "b", "intDiv(n, n)"))
	before := r.describe()
	insert := insertOf(before, "a", r.block(before, `{"n":0}`, `{"n":1}`))
	_, err := r.target.Insert(t.Context(), insert)
	_ = as[*handler.RefusedError](t, err)

	r.Exec(t, "ALTER TABLE to_b MODIFY QUERY SELECT n FROM events", "ALTER TABLE events ADD COLUMN added UInt8 DEFAULT 1")
	_, err = r.target.Insert(t.Context(), insert)
	require.NoError(t, err)
	for _, name := range []string{"events", "a", "b"} {
		testbed.RequireSame(t, name, []int64{0, 1}, r.Ints(t, "SELECT n FROM "+name))
	}
	require.Equal(t, before.Placement, r.describe().Placement)
	require.NotEqual(t, before.Version, r.describe().Version)
}

// A view that is created anew either keeps its tokens, or shows in the gauge.
func TestAReplayAfterAViewWasReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, events("n UInt8"), "CREATE TABLE copies AS events", "CREATE MATERIALIZED VIEW v TO copies AS SELECT n FROM events")
	table := r.describe()
	insert := insertOf(table, "a", r.block(table, `{"n":1}`))
	send := func() string {
		_, err := r.target.Insert(t.Context(), insert)
		require.NoError(t, err)
		probe, err := r.target.Probe(t.Context())
		require.NoError(t, err)
		return probe.Gauges[0].Windows[1].ID
	}
	first := send()
	r.Exec(t, "DROP VIEW v", "CREATE MATERIALIZED VIEW v TO copies AS SELECT n FROM events")
	if send() == first {
		require.Equal(t, []int64{1}, r.Ints(t, "SELECT n FROM copies"))
	}
	r.Exec(t, "DROP VIEW v", "CREATE MATERIALIZED VIEW other TO copies AS SELECT n FROM events")
	require.NotEqual(t, first, send())
}

func TestATokenHoldsForLargeBatches(t *testing.T) {
	const rows = 1_200_000
	const copies = "CREATE MATERIALIZED VIEW copies ENGINE = MergeTree ORDER BY tuple()" + window + " AS SELECT _offset FROM events ARRAY JOIN [1] AS one"
	whole := func(t *testing.T, r *rig, count int, tables ...string) {
		t.Helper()
		for _, name := range tables {
			require.Equal(t, r.Value(t, fmt.Sprintf("SELECT (count(), sum(cityHash64(toInt64(number)))) FROM numbers(%d)", count)),
				r.Value(t, "SELECT (count(), sum(cityHash64(_offset))) FROM "+name), name)
		}
	}
	many := func(count int) []string { return slices.Repeat([]string{`{"n":1}`}, count) }
	t.Run("over a million rows", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, clickhouse.Config{Compression: clickhouse.CompressLZ4}, events("n UInt8, _offset Int64"), copies)
		require.Equal(t, handler.Ack{Rows: rows, Blocks: 2}, r.load(many(rows)...))
		whole(t, r, rows, "events", "copies")
	})
	t.Run("over a million rows out of a transform", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, clickhouse.Config{Compression: clickhouse.CompressZSTD, Transform: "SELECT n, _offset * 1000 + i AS _offset FROM input ARRAY JOIN range(1000) AS i"},
			events("n UInt8, _offset Int64"), copies)
		require.Equal(t, handler.Ack{Rows: rows, Blocks: 2}, r.load(many(rows/1000)...))
		whole(t, r, rows, "events", "copies")
	})
	t.Run("hundreds of table partitions", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, clickhouse.Config{}, "CREATE TABLE events (n UInt8 DEFAULT 1, _offset Int64) ENGINE = MergeTree PARTITION BY _offset % 200 ORDER BY n"+window)
		require.Equal(t, handler.Ack{Rows: 400, Blocks: 200}, r.load(many(400)...))
		whole(t, r, 400, "events")
	})
}

func TestAnInsertConvertsNothingAfterAnAlter(t *testing.T) {
	for name, c := range map[string]struct {
		cfg            clickhouse.Config
		columns, alter string
	}{
		"a narrower type":             {columns: "k UInt8, n Int64", alter: "MODIFY COLUMN n UInt8"},
		"a narrower type, by input()": {columns: "k UInt8 DEFAULT 1, n Int64", alter: "MODIFY COLUMN n UInt8"},
		"a dropped column":            {columns: "k UInt8, n Int64", alter: "DROP COLUMN n"},
		"a new default":               {columns: "k UInt8, n Int64", alter: "MODIFY COLUMN k DEFAULT 5"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.cfg, events(c.columns))
			table := r.describe()
			insert := insertOf(table, "a", r.block(table, `{"n":260}`))
			insert.Check = func(context.Context) error { panic("the check ran") }
			r.Exec(t, "ALTER TABLE events "+c.alter)
			_, err := r.target.Insert(t.Context(), insert)
			require.ErrorIs(t, err, handler.ErrTableChanged)
			require.Zero(t, r.Int(t, "SELECT count() FROM events"))
		})
	}
}

func TestAnInsertRefusesATableThatHasBecomeUnsafe(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, events("n UInt8"))
	table := r.describe()
	r.Exec(t, "CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY n AS SELECT n FROM events")
	_, err := r.target.Insert(t.Context(), insertOf(table, "a", r.block(table, `{"n":1}`)))
	require.ErrorContains(t, as[*handler.ConfigError](t, err), "has no deduplication window")
	require.Zero(t, r.Int(t, "SELECT count() FROM events"))
}

func TestABatchThatIsTooLargeOrSlowIsHeavy(t *testing.T) {
	for name, cfg := range map[string]clickhouse.Config{
		"partitions": {Settings: map[string]string{"MAX_PARTITIONS_PER_INSERT_BLOCK": "1"}},
		"memory":     {Settings: map[string]string{"MAX_MEMORY_USAGE": "50000000"}, Transform: "SELECT n FROM input WHERE arraySum(range(n * 30000000)) > 0"},
		"time":       {Transform: "SELECT n FROM input WHERE sleepEachRow(1.4) = 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, cfg, "CREATE TABLE events (n UInt8) ENGINE = MergeTree PARTITION BY n ORDER BY n"+window)
			table := r.describe()
			insert := insertOf(table, "a", r.block(table, `{"n":1}`, `{"n":2}`))
			if name == "time" {
				insert.Deadline = 2 * time.Second
			}
			// On a loaded machine, the deadline can pass before the rows are sent.
			var refused *handler.RefusedError
			testbed.Eventually(t, "a refusal", func() bool {
				_, err := r.target.Insert(t.Context(), insert)
				if !errors.As(err, &refused) {
					_ = as[*handler.AwayError](t, err)
				}
				return refused != nil
			})
			require.True(t, refused.Heavy, "%v", refused)
			require.Zero(t, r.Int(t, "SELECT count() FROM events"))
		})
	}
}

// A block that trickles in never trips receive_timeout, so max_execution_time must.
func TestABlockThatComesAfterTheDeadlineIsNotStored(t *testing.T) {
	for name, columns := range map[string]string{"plain": "n UInt8", "by input()": "n UInt8 DEFAULT 1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, clickhouse.Config{}, events(columns))
			table := r.describe()
			insert := insertOf(table, "a", r.block(table, `{"n":1}`))
			// Below a second, the deadline comes before receive_timeout's least value.
			insert.Deadline = 300 * time.Millisecond
			insert.Check = func(context.Context) error {
				time.Sleep(insert.Deadline + 100*time.Millisecond)
				return nil
			}
			_, err := r.target.Insert(t.Context(), insert)
			require.Error(t, err)
			require.Zero(t, r.Int(t, "SELECT count() FROM events"))
		})
	}
}

func TestManyWorkersAddOneColumn(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, events("n UInt8"))
	added := coerce.Column{Name: "a`b c", Type: "Nullable(String)", Zone: r.describe().Columns[0].Zone}
	var workers errgroup.Group
	for range 4 {
		workers.Go(func() error { return r.target.AddColumns(t.Context(), []coerce.Column{added}) })
	}
	require.NoError(t, workers.Wait())
	require.Equal(t, []coerce.Column{added}, r.describe().Columns[1:])
}
