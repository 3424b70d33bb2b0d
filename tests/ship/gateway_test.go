//go:build monitoring

package ship

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// startGateway returns the address of a real push gateway.
func startGateway(t *testing.T) string {
	t.Helper()
	program, err := exec.LookPath("prometheus-pushgateway")
	if err != nil {
		program = "pushgateway"
	}
	addr := testbed.FreeAddr()
	awaitOK(t, testbed.StartProcess(t, exec.Command(program, "--web.listen-address="+addr, "--persistence.file=")), "http://"+addr+"/-/ready")
	return addr
}

func TestMonitoringPushesAtExitAndSweeps(t *testing.T) {
	t.Parallel()
	gateway, j := startGateway(t), newJob(t, 2)
	pushed := func() string {
		_, body := get(t, "http://"+gateway+"/metrics")
		return body
	}
	groups := func() int { return len(regexp.MustCompile(`(?m)^push_time_seconds`).FindAllString(pushed(), -1)) }
	for path, body := range map[string]string{"job/sluice/instance/a-script": "a_script_ran 1\n", "job/another/instance/x": "sluice_build_info 1\n"} {
		request, err := http.NewRequest(http.MethodPut, "http://"+gateway+"/metrics/"+path, strings.NewReader(
			"# HELP sluice_build_info Always 1. Its labels say what is running.\n# TYPE sluice_build_info gauge\n"+body))
		require.NoError(t, err)
		status, reply := exchange(http.DefaultClient, request)
		require.Equal(t, http.StatusOK, status, reply)
	}
	// Two of the gateways are away. The interval is too long to matter, so the counts come with the push at exit.
	settings := j.settings().With(testbed.Settings{
		"PUSH_GATEWAYS": strings.Join([]string{testbed.FreeAddr(), gateway, testbed.FreeAddr()}, ","),
		"PUSH_INTERVAL": "1h", "PUSH_RETENTION": "2h", "IDLE_EXIT": "1s",
	})
	j.send(t, 123)
	require.Zero(t, testbed.RunSluice(t, settings).Code)
	require.Regexp(t, fmt.Sprintf(`sluice_rows_total\{instance="[^"]+",job="sluice",pipeline=%q\} 123\n`, j.table()), pushed())
	require.NotContains(t, pushed(), "sluice_lag_records", "a job that has ended owns no partition")

	require.Equal(t, 2, testbed.RunSluice(t, settings.With(testbed.Settings{"TABLE": "missing"})).Code)
	require.Regexp(t, `sluice_failures_total\{.*missing"\} 1\n`, pushed())
	require.Equal(t, 4, groups(), "what is younger than the retention stays")

	worker := testbed.StartSluice(t, settings.With(testbed.Settings{"PUSH_INTERVAL": "200ms", "PUSH_RETENTION": "1s", "IDLE_EXIT": ""}))
	own := fmt.Sprintf(`-%d",job="sluice"`, worker.PID())
	worker.Await(t, "the ended jobs' groups to go", func() bool { return strings.Contains(pushed(), own) && groups() == 3 })
	require.NotContains(t, pushed(), "} 123\n")
	require.Contains(t, pushed(), "a_script_ran")
	require.Contains(t, pushed(), `job="another"`)
}
