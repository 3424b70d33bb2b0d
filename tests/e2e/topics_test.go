package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
	"sluice/tests/testbed"
)

func TestPipelinesSplitAndExplodeOneTopic(t *testing.T) {
	r := newRig(t, append(evidenceSchema(),
		"CREATE TABLE clicks (id Int64, n String, "+positionColumns+") ENGINE = MergeTree ORDER BY id"+windowSetting)...)
	var clicks []int64
	send := func(first int64, at time.Time) {
		for id := first; id < first+60; id += 10 {
			records := r.topic.Records(
				fmt.Sprintf(`{"kind":"order","n":1,"items":[{"id":%d},{"id":%d,"n":2}]}`, id, id+1),
				fmt.Sprintf(`{"kind":"click","n":"button","id":%d}`, id+2), `{"kind":"order"}`)
			for _, record := range records {
				record.Timestamp, record.Partition = at, int32(id/10%3)
			}
			r.topic.Produce(t, records...)
			r.good, clicks = append(r.good, id, id+1), append(clicks, id+2)
		}
	}
	send(100, time.Now().Add(-48*time.Hour))
	send(200, time.Now())
	r.topic.Send(t, `{"kind":"order","items":[{"id":1,"n":3},{"id":2,"n":300}]}`)

	r.set("MATCH", "kind=order|refund", "EXPLODE", "items", "START", "1h")
	r.sluice(0, "run")
	r.sluice(0, "backfill", "--from", "72h", "--to", "24h")
	testbed.RequireSame(t, "the orders' items", r.good, r.ids("events"))
	report := r.audit(0)
	require.Equal(t, []int64{12, 24, 12, 12, 1}, []int64{report.InTable, report.Rows, report.Filtered, report.Empty, report.DeadLettered})
	require.Equal(t, [][]string{{"12", "12"}}, r.db.Rows(t, "SELECT sum(filtered), sum(empty) FROM sluice_history FINAL"))

	r.widen([]int64{1, 2})
	r.sluice(0, "redrive", "--yes")
	testbed.RequireSame(t, "the items after a redrive", r.good, r.ids("events"))
	r.deleteRows("events", "id = 211")
	require.Len(t, r.audit(3).Missing.Ranges, 1, "the audit misses one row of a message")

	r.set("MATCH", "kind=click", "EXPLODE", "", "START", "earliest", "TABLE", "clicks")
	r.sluice(0, "run")
	testbed.RequireSame(t, "the clicks", clicks, r.ids("clicks"))
	require.EqualValues(t, 25, r.audit(0).Filtered)
	require.Contains(t, r.sluice(0, "preview"), "25 messages left out by SLUICE_MATCH")
	r.set("MATCH", "knid=click")
	require.Contains(t, r.sluice(0, "doctor"), "SLUICE_MATCH takes none of them")
}

func TestOneColumnMayHaltWhileOthersDoNot(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.set("ON_BAD_VALUE", "reject,n=halt")
	r.send(3)
	r.bad = []string{`{"id":"x"}`}
	r.topic.Send(t, r.bad...)
	r.load()
	r.sendBad(1)
	r.requireHalt(offsets.HaltBadValue, "300")
}

func TestGapsAndLossesAreNamedEverywhere(t *testing.T) {
	r := newRig(t, "CREATE TABLE events (id Int64, user_id UInt32, price Decimal(10, 2), qty UInt8) ENGINE = MergeTree ORDER BY id"+windowSetting)
	r.topic.Send(t, `{"id":1,"userId":7,"price":1.2345,"qty":null}`, `{"id":2,"userId":8,"price":1.239,"qty":1}`)
	addr := testbed.FreeAddr()
	worker := r.launch(r.settings.With(testbed.Settings{"HTTP_ADDR": addr}))
	r.awaitCaughtUp(worker)
	metrics := func() string {
		reply, err := http.Get("http://" + addr + "/metrics")
		require.NoError(t, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		require.NoError(t, err)
		return strings.ReplaceAll(string(body), `,pipeline="`+r.db.Name+`.events"`, "")
	}
	for _, line := range []string{
		`sluice_unfilled_column{column="user_id",near="userId"} 1`, `sluice_unmatched_field{field="userId",near="user_id"} 1`,
		`sluice_inexact_values_total{column="price",kind="cut_digits"} 2`, `sluice_inexact_values_total{column="qty",kind="null_as_zero"} 1`,
	} {
		worker.Await(t, line, func() bool { return strings.Contains(metrics(), line) })
	}

	r.topic.Send(t, `{"id":3,"user_id":9}`)
	worker.Await(t, "the column to count as filled", func() bool { return !strings.Contains(metrics(), "sluice_unfilled_column{") })
	r.stop(worker)
	r.db.Exec(t, "ALTER TABLE events RENAME COLUMN user_id TO usr_id")

	says := func(output, column string) {
		output = strings.ReplaceAll(output, `\"`, `"`)
		require.Equal(t, 1, strings.Count(output, `no message has filled the column "`+column+`"; if the field "user`), output)
		require.Equal(t, 1, strings.Count(output, `no column takes the field "userId", so it is not loaded; the nearest column is "`+column+`"`), output)
		require.Equal(t, 1, strings.Count(output, "digits were cut"), output)
	}
	says(worker.Stderr(), "user_id")
	says(r.sluice(0, "preview"), "usr_id")
	says(r.sluice(0, "doctor"), "usr_id")
}

func TestMessagesThatExpandAreDeadLetters(t *testing.T) {
	var fields, members []string
	for i := range 300 {
		fields = append(fields, fmt.Sprintf("f%d Int64", i))
	}
	for i := range 8000 {
		members = append(members, fmt.Sprintf(`"%d":0`, i))
	}
	r := newRig(t, "CREATE TABLE events (id Int64, n UInt8, j JSON, a Array(Tuple("+strings.Join(fields, ", ")+"))) ENGINE = MergeTree ORDER BY id"+windowSetting)
	r.send(3)
	r.bad = []string{
		`{"id":-1,"j":{"` + strings.Repeat("k", 10_000) + `":{` + strings.Join(members, ",") + `}}}`,
		`{"id":-2,"a":[null` + strings.Repeat(",null", 30_000) + `]}`,
	}
	r.topic.Send(t, r.bad...)
	r.send(3)
	r.load()
	require.EqualValues(t, 2, r.db.Int(t, "SELECT count() FROM sluice_dead_letters FINAL WHERE cause = 'over_limit' AND reason LIKE '%bytes of columns%'"))
}

func TestANewColumnMayHaveAnyName(t *testing.T) {
	r := newRig(t, "CREATE TABLE events (id Int64, n UInt8 DEFAULT 7) ENGINE = MergeTree ORDER BY id"+windowSetting)
	r.set("NEW_COLUMNS", "true")
	r.topic.Send(t, `{"id":1,"sluice_value_1":5,"sluice_missing_1":6}`)
	r.sluice(0, "run")
	require.Equal(t, [][]string{{"1", "7", "5", "6"}}, r.db.Rows(t, "SELECT * FROM events"))
}
