package metrics

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

func validConfig() Config {
	return Config{HealthStall: time.Minute, PushJob: "sluice", PushInterval: time.Hour, PushRetention: 2 * time.Hour}
}

func newMetrics(cfg Config) *Metrics { return New(cfg, "v1", slog.New(slog.DiscardHandler)) }

func get(t *testing.T, m *Metrics, path string) (status int, body string) {
	t.Helper()
	reply := httptest.NewRecorder()
	m.routes().ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, http.NoBody))
	return reply.Code, reply.Body.String()
}

func scrape(t *testing.T, m *Metrics) string {
	t.Helper()
	status, body := get(t, m, "/metrics")
	require.Equal(t, http.StatusOK, status)
	return body
}

// exercise gives every metric a series.
func exercise(o *Observer) {
	o.Ready(true)
	o.Finished(handler.BatchReport{
		Entry: offsets.Entry{
			Counts:   offsets.Counts{Records: 10, Bytes: 900, Rows: 7, Filtered: 4, Rejected: 2, Empty: 1},
			Phases:   offsets.Phases{Read: time.Second, Decode: 2 * time.Second, Plan: 3 * time.Second, Write: 4 * time.Second},
			Replayed: true,
		},
		Rejects: map[handler.RejectKind]int{{Cause: coerce.BadValue, Column: "price"}: 2},
		Changed: map[string]int{"city": 3}, UnknownFields: 5, Latency: 1500 * time.Millisecond,
	})
	o.Lag([]handler.Lag{{Key: offsets.Key{Topic: "orders", Partition: 3}, Records: 42, Age: 6 * time.Second}})
	o.Conflict()
	o.Retry("kafka")
	o.Doubt()
	o.Failed()
	o.Halted(offsets.HaltRetention)
}

func TestEachEventReachesItsSeries(t *testing.T) {
	m := newMetrics(validConfig())
	m.now = func() time.Time { return time.Unix(1000, 0) }
	exercise(m.Observer("p"))
	m.DefinitionsBroken(true)
	require.Subset(t, strings.Split(scrape(t, m), "\n"), []string{
		`sluice_batches_total{pipeline="p"} 1`,
		`sluice_records_total{pipeline="p"} 10`,
		`sluice_record_bytes_total{pipeline="p"} 900`,
		`sluice_rows_total{pipeline="p"} 7`,
		`sluice_filtered_rows_total{pipeline="p"} 4`,
		`sluice_empty_records_total{pipeline="p"} 1`,
		`sluice_unknown_fields_total{pipeline="p"} 5`,
		`sluice_rejects_total{cause="bad_value",column="price",pipeline="p"} 2`,
		`sluice_changed_values_total{column="city",pipeline="p"} 3`,
		`sluice_latency_seconds_sum{pipeline="p"} 1.5`,
		`sluice_phase_seconds_sum{phase="read",pipeline="p"} 1`,
		`sluice_phase_seconds_sum{phase="decode",pipeline="p"} 2`,
		`sluice_phase_seconds_sum{phase="plan",pipeline="p"} 3`,
		`sluice_phase_seconds_sum{phase="write",pipeline="p"} 4`,
		`sluice_last_batch_timestamp_seconds{pipeline="p"} 1000`,
		`sluice_lag_records{partition="3",pipeline="p",topic="orders"} 42`,
		`sluice_lag_seconds{partition="3",pipeline="p",topic="orders"} 6`,
		`sluice_owned_partitions{pipeline="p"} 1`,
		`sluice_replays_total{pipeline="p"} 1`,
		`sluice_swap_conflicts_total{pipeline="p"} 1`,
		`sluice_retries_total{pipeline="p",service="kafka"} 1`,
		`sluice_retries_total{pipeline="p",service="clickhouse"} 0`,
		`sluice_doubts_total{pipeline="p"} 1`,
		`sluice_failures_total{pipeline="p"} 1`,
		`sluice_halts_total{kind="retention",pipeline="p"} 1`,
		`sluice_halted{kind="retention",pipeline="p"} 1`,
		`sluice_ready{pipeline="p"} 0`,
		`sluice_definitions_broken 1`,
	})
}

// Users' alerts and dashboards are written against testdata/frozen.txt. A line
// may be added to it, but none may change or go.
func TestNamesAreFrozenAndDocumented(t *testing.T) {
	m := newMetrics(validConfig())
	exercise(m.Observer("p"))
	families, err := m.Gather()
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(t, err)

	var got strings.Builder
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "sluice_") {
			continue
		}
		fields := []string{family.GetName(), strings.ToLower(family.GetType().String())}
		for _, label := range family.GetMetric()[0].GetLabel() {
			fields = append(fields, label.GetName())
		}
		fmt.Fprintln(&got, strings.Join(fields, " "))
		require.Contains(t, string(page), "`"+family.GetName()+"`")
	}
	frozen, err := os.ReadFile("testdata/frozen.txt")
	require.NoError(t, err)
	require.Equal(t, string(frozen), got.String())
}

func TestLabelsAreBoundedAndTotalsStayRight(t *testing.T) {
	m := newMetrics(validConfig())
	o := m.Observer("p")
	var lags []handler.Lag
	for i := range 1000 {
		o.Finished(handler.BatchReport{Rejects: map[handler.RejectKind]int{{Cause: coerce.BadValue, Column: fmt.Sprint("c", i)}: 1}})
		lags = append(lags, handler.Lag{Key: offsets.Key{Topic: "t", Partition: int32(i)}, Records: int64(i), Age: time.Duration(1000-i) * time.Second})
	}
	o.Lag(lags)
	body := scrape(t, m)
	require.Equal(t, maxColumns+1, strings.Count(body, "sluice_rejects_total{"))
	require.Contains(t, body, `sluice_rejects_total{cause="bad_value",column="(other)",pipeline="p"} 900`)
	require.Equal(t, maxPartitions+1, strings.Count(body, "sluice_lag_records{"))
	require.Contains(t, body, `sluice_lag_records{partition="999",pipeline="p",topic="t"} 999`)
	require.Contains(t, body, fmt.Sprintf(`sluice_lag_records{partition="(other)",pipeline="p",topic="(other)"} %d`, 743*744/2))
	require.Contains(t, body, `sluice_lag_seconds{partition="(other)",pipeline="p",topic="(other)"} 1000`)

	o.Lag(lags[:1])
	require.Equal(t, 1, strings.Count(scrape(t, m), "sluice_lag_records{"), "partitions that were given up have no series")
}

func TestAnyNameIsALabel(t *testing.T) {
	m := newMetrics(validConfig())
	m.Observer("a\"b\n\xff").Finished(handler.BatchReport{Changed: map[string]int{"\xfe\\": 1}})
	require.Contains(t, scrape(t, m), "sluice_changed_values_total{column=\"\uFFFD\\\\\",pipeline=\"a\\\"b\\n\uFFFD\"} 1")
}

func TestPipelinesComeAndGo(t *testing.T) {
	m := newMetrics(validConfig())
	exercise(m.Observer("a"))
	exercise(m.Observer("a"))
	exercise(m.Observer("b"))
	m.Remove("b")
	require.Contains(t, scrape(t, m), `sluice_rows_total{pipeline="a"} 14`)
	require.NotContains(t, scrape(t, m), `pipeline="b"`)
	m.Observer("b")
	require.Contains(t, scrape(t, m), `sluice_rows_total{pipeline="b"} 0`)
}

func TestProbes(t *testing.T) {
	m := newMetrics(validConfig())
	now := time.Unix(0, 0)
	m.now = func() time.Time { return now }
	expect := func(path string, status int, body string) {
		t.Helper()
		gotStatus, gotBody := get(t, m, path)
		require.Equal(t, body, gotBody)
		require.Equal(t, status, gotStatus)
	}

	expect("/readyz", 503, "failed\nno pipeline is running\n")
	m.AllowEmpty()
	expect("/readyz", 200, "ok\nno pipeline is running\n")

	a, b := m.Observer("a"), m.Observer("b")
	expect("/readyz", 503, "failed\n\"a\" is not ready\n\"b\" is not ready\n")
	a.Ready(true)
	b.Ready(true)
	b.Halted(offsets.HaltDoubt)
	expect("/readyz", 200, "ok\n\"b\" is halted: doubt\n")

	now = now.Add(2 * time.Minute)
	expect("/healthz", 503, "failed\n\"a\" has stood still for 2m0s\n")
	a.Alive()
	expect("/healthz", 200, "ok\n")

	b.Ready(true)
	expect("/readyz", 200, "ok\n")
	require.NotContains(t, scrape(t, m), "sluice_halted{")
}

func TestATakenPortIsAWrongSetting(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	cfg := validConfig()
	cfg.HTTPAddr = taken.Addr().String()
	_, err = newMetrics(cfg).Start(t.Context())
	require.ErrorAs(t, err, new(*handler.ConfigError))
	require.ErrorContains(t, err, "SLUICE_HTTP_ADDR")
	require.NoError(t, taken.Close())
}

func TestValidateNamesEveryWrongSetting(t *testing.T) {
	require.NoError(t, validConfig().Validate())
	err := Config{HTTPAddr: "9090", PushGateways: []string{"gateway:9091", "ftp://me:hunter2@host"}, PushInterval: time.Minute, PushRetention: time.Minute}.Validate()
	for _, name := range []string{"HTTP_ADDR", "HEALTH_STALL", "PUSH_GATEWAYS: entry 2", "PUSH_JOB", "PUSH_RETENTION"} {
		require.ErrorContains(t, err, "SLUICE_"+name)
	}
	require.NotContains(t, err.Error(), "hunter2")
}
