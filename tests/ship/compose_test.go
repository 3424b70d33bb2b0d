//go:build docker

package ship

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// These are the commands of docs/deploy.md. They build the image.
func TestComposeLoadsEvents(t *testing.T) {
	project := testbed.Unique("sluice")
	compose := func(args ...string) *exec.Cmd {
		return exec.Command("docker", append([]string{"compose", "-f", root + "/compose.yaml", "-p", project}, args...)...)
	}
	t.Cleanup(func() {
		t.Log(succeed(t, compose("logs", "--tail", "30")))
		succeed(t, compose("down", "--volumes", "--rmi", "local"))
	})
	succeed(t, compose("up", "--build", "--wait"))

	produce := compose("exec", "-T", "kafka", "/opt/kafka/bin/kafka-console-producer.sh", "--bootstrap-server", "kafka:9092", "--topic", "events")
	produce.Stdin = strings.NewReader(`{"id": 1, "name": "one"}` + "\n" + `{"id": 2, "name": "two"}` + "\n")
	succeed(t, produce)

	var rows string
	testbed.Eventually(t, "the rows", func() bool {
		rows = succeed(t, compose("exec", "-T", "clickhouse", "clickhouse-client", "--password", "demo", "--query", "SELECT id, name FROM demo.events ORDER BY id"))
		return strings.Count(rows, "\n") >= 2
	})
	require.Equal(t, "1\tone\n2\ttwo\n", rows)
	require.Contains(t, succeed(t, compose("exec", "-T", "sluice", "sluice", "status")), "demo.events")
}
