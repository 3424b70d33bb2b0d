package values_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/tests/testbed"
)

// TestWhatTheReleaseLoadedGivesTheSameRows sends each column values of its own type
// and of all others, so that it meets every conversion that the release made.
func TestWhatTheReleaseLoadedGivesTheSameRows(t *testing.T) {
	t.Parallel()
	const width, messages = 40, 3000
	for seed, format := range []string{"json", "csv"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			g := generator{rand.New(rand.NewPCG(uint64(seed), 1))}
			columns, kinds := "n UInt32, k String, _key String, _headers Map(String, String), _row UInt8", make([]kind, width)
			for i := range kinds {
				kinds[i] = g.any(2)
				columns += fmt.Sprintf(", c%d %s", i, kinds[i].typ)
			}
			kafka := testbed.SharedKafka(t)
			topic := kafka.Topic(t, 1)
			var records []coerce.Record
			var sent []*testbed.Record
			for n := range messages {
				column := g.IntN(width)
				value := kinds[pick(g, column, g.IntN(width))].value()
				message := fmt.Sprintf(`%s{"n":%d,"%s%d":%s}`, pick(g, "", "", "\ufeff"), n, pick(g, "c", "C"), column, value)
				if format == "csv" {
					message = fmt.Sprintf("%sn,c%d\n%d,\"%s\"", pick(g, "", "", "\ufeff"), column, n, strings.ReplaceAll(strings.Trim(value, `"`), `"`, `""`))
				}
				key := []byte(pick(g, `{"k":`+g.text()+`}`, `{}`, `[{"k":1}]`))
				records = append(records, coerce.Record{Key: key, Value: []byte(message), Headers: []coerce.Header{{Key: []byte("h"), Value: key}}})
				sent = append(sent, &testbed.Record{Key: key, Value: []byte(message), Headers: []testbed.Header{{Key: "h", Value: key}}})
			}
			topic.Produce(t, sent...)

			settings := testbed.Settings{"FORMAT": format, "COLUMN_PATHS": "k=_key.k"}
			r, err := newRig(t, columns, settings)
			require.NoError(t, err)
			table, result, err := r.decode(t, records)
			require.NoError(t, err)
			r.insert(t, table, result.Block)

			require.NoError(t, createTable(r.db, "released", columns))
			release := exec.Command(testbed.ReleaseBinary(t), "run")
			release.Env = settings.With(testbed.Settings{
				"KAFKA_BROKERS": kafka.Addr, "TOPICS": topic.Name, "CLICKHOUSE_DSN": r.db.DSN(), "TABLE": "released",
				"IDLE_EXIT": "300ms", "BATCH_INTERVAL": "100ms", "MAX_REJECT_SHARE": "1",
			}).Environ()
			require.Zero(t, testbed.StartProcess(t, release).Wait(t).Code)

			want := r.db.Rows(t, "SELECT * FROM released ORDER BY n")
			got := r.db.Rows(t, "SELECT * FROM t WHERE n IN (SELECT n FROM released) ORDER BY n")
			require.Greater(t, len(want), messages/2)
			for i := range want {
				require.Less(t, i, len(got))
				require.Equal(t, want[i], got[i])
			}
		})
	}
}
