package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// complaints returns the lines with which a command that wrote text logs gave up.
func complaints(result testbed.Result) []string {
	var lines []string
	for line := range strings.Lines(result.Stderr) {
		if strings.HasPrefix(line, "sluice: ") {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestWrongSettingsAreListedAtOnce(t *testing.T) {
	t.Parallel()
	result := testbed.RunSluice(t, testbed.Settings{
		"LOG_FORMAT": "text", "KAFKA_BROKERS": testbed.FreeAddr(), "CLICKHOUSE_DSN": "http://127.0.0.1:8123", "TABLE": "events",
		"BATCH_ROWS": "many", "TOPIC": "events", "SERVICE_HOST": "127.0.0.1", "PORT": "tcp://127.0.0.1:9090",
	}, "--insert-deadline", "1s")
	require.Equal(t, 2, result.Code)
	require.Len(t, complaints(result), 4)
	for _, want := range []string{"SLUICE_BATCH_ROWS", "SLUICE_INSERT_DEADLINE", "SLUICE_TOPICS (--topics) must be set", "needs the native port", "The nearest is SLUICE_TOPICS"} {
		require.Contains(t, result.Stderr, want)
	}
	require.Equal(t, 1, strings.Count(result.Stderr, "is not a setting"), "Kubernetes' variables get no warning")
}

func TestAnUnknownNameGetsOneLine(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	for name, wrong := range map[string]testbed.Settings{
		"no-such-topic": {"TOPICS": r.topic.Name + ",no-such-topic"},
		"no_such_table": {"TABLE": "no_such_table"},
		"no_such_db":    {"TABLE": "no_such_db.events"},
	} {
		for _, command := range [][]string{{"run"}, {"backfill", "--from", "1h"}} {
			result := testbed.RunSluice(t, r.settings.With(wrong), command...)
			require.Equal(t, 2, result.Code, name)
			require.Len(t, complaints(result), 1)
			require.Contains(t, complaints(result)[0], name)
			require.Empty(t, result.Stdout)
		}
		result := testbed.RunSluice(t, r.settings.With(wrong), "doctor")
		require.Equal(t, 2, result.Code, name)
		require.Regexp(t, "(?m)^unsafe .*"+name, result.Stdout)
	}
	require.Equal(t, []string{"events"}, r.db.Strings(t, "SHOW TABLES"), "a refused run leaves nothing behind")
}

func TestAWrongPasswordGetsOneLineAndARestartReadsItsFile(t *testing.T) {
	t.Parallel()
	const right, wrong = "right p@ss/word", "wrong-p@ssword"
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{Users: []testbed.User{{Name: "loader", Password: right}}})
	r := newRigOn(t, testbed.SharedKafka(t), server, evidenceSchema()...)
	path := filepath.Join(t.TempDir(), "password")
	save := func(password string) { require.NoError(t, os.WriteFile(path, []byte("\ufeff"+password+"\r\n"), 0o600)) }
	operator := r.settings
	r.set("CLICKHOUSE_USER", "loader", "CLICKHOUSE_PASSWORD_FILE", path, "LOG_LEVEL", "debug")

	save(wrong)
	for _, command := range []string{"run", "status", "pause"} {
		result := testbed.RunSluice(t, r.settings, command)
		require.Equal(t, 2, result.Code, command)
		require.Len(t, complaints(result), 1)
		require.Contains(t, complaints(result)[0], "password")
		require.NotContains(t, result.Stderr, wrong)
	}

	save(right)
	r.send(10)
	worker := r.start()
	r.awaitCaughtUp(worker)
	save(wrong)
	require.Zero(t, testbed.RunSluice(t, operator, "restart").Code)
	result := worker.Wait(t)
	require.Equal(t, 2, result.Code)
	require.NotContains(t, result.Stderr, right)
	r.verify()
}

func TestASecondSignalEndsTheProcessAtOnce(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.set("SHUTDOWN_GRACE", "1h")
	r.send(10)
	proxy, settings := r.proxied()
	held, release := make(chan struct{}), make(chan struct{})
	proxy.Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply, Do: func() { close(held); <-release }})
	worker := testbed.StartSluice(t, settings)
	r.awaitSprung(worker, held)
	worker.Signal(syscall.SIGTERM)
	worker.Signal(syscall.SIGINT)
	code := worker.Wait(t).Code
	close(release)
	require.Equal(t, 1, code)
	r.load()
}
