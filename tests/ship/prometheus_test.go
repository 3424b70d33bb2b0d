//go:build monitoring

package ship

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

const alertsFile = chart + "/files/alerts.yaml"

type rule struct{ Alert, Expr string }

func alertRules(t *testing.T) []rule {
	t.Helper()
	return readYAML[struct{ Groups []struct{ Rules []rule } }](t, alertsFile).Groups[0].Rules
}

// dashboardQueries returns each panel's queries, with the variables filled in as Grafana would.
func dashboardQueries(t *testing.T, pipeline string) map[string][]string {
	t.Helper()
	type panel struct {
		Title   string
		Targets []struct{ Expr string }
	}
	variables := strings.NewReplacer("$pipeline", pipeline, "${window}", "900", "$window", "900")
	queries := map[string][]string{}
	for _, panel := range readYAML[struct{ Panels []panel }](t, chart+"/files/dashboard.json").Panels {
		for _, target := range panel.Targets {
			queries[panel.Title] = append(queries[panel.Title], variables.Replace(target.Expr))
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

type prometheus string

func startPrometheus(t *testing.T, worker, gateway string) prometheus {
	t.Helper()
	dir, addr := t.TempDir(), testbed.FreeAddr()
	rules, err := filepath.Abs(alertsFile)
	require.NoError(t, err)
	config := writeFile(t, filepath.Join(dir, "prometheus.yaml"), fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - {job_name: workers, static_configs: [{targets: [%q]}]}
  - {job_name: gateway, honor_labels: true, static_configs: [{targets: [%q]}]}
`, rules, worker, gateway))
	server := testbed.StartProcess(t, exec.Command("prometheus", "--config.file", config, "--web.listen-address", addr, "--storage.tsdb.path", dir))
	awaitOK(t, server, "http://"+addr+"/-/ready")
	return prometheus("http://" + addr)
}

// query returns the values that are numbers.
func (p prometheus) query(t *testing.T, expr string) []float64 {
	t.Helper()
	status, body := get(t, string(p)+"/api/v1/query?query="+url.QueryEscape(expr))
	require.Equal(t, http.StatusOK, status, "%s\n%s", expr, body)
	var reply struct {
		Data struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(body), &reply))
	var values []float64
	for _, sample := range reply.Data.Result {
		value, err := strconv.ParseFloat(strings.Trim(string(sample.Value[1]), `"`), 64)
		require.NoError(t, err)
		if !math.IsNaN(value) {
			values = append(values, value)
		}
	}
	return values
}

func (p prometheus) await(t *testing.T, expr string, want ...float64) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint(expr, " to give ", want), func() bool { return slices.Equal(p.query(t, expr), want) })
}

func TestMonitoringQueriesOnRealWorkers(t *testing.T) {
	t.Parallel()
	gateway, workerAddr := startGateway(t), testbed.FreeAddr()
	p := startPrometheus(t, workerAddr, gateway)

	scraped := newJob(t, 2)
	scraped.send(t, 90)
	scraped.topic.Send(t, "{", "{", `{"id": 90, "at": "never", "colour": "red"}`)
	testbed.StartSluice(t, scraped.settings().With(testbed.Settings{"HTTP_ADDR": workerAddr, "ON_BAD_VALUE": "default"}))

	// A job halts, and is gone before anything could scrape it.
	pushed := newJob(t, 1)
	settings := pushed.settings().With(testbed.Settings{"PUSH_GATEWAYS": gateway, "ON_BAD_VALUE": "halt", "IDLE_EXIT": "1s"})
	pushed.send(t, 450)
	require.Zero(t, testbed.RunSluice(t, settings).Code)
	pushed.topic.Send(t, `{"id": "many"}`)
	require.Equal(t, 3, testbed.RunSluice(t, settings).Code)

	p.await(t, fmt.Sprintf(`ALERTS{alertname="SluiceHalted", alertstate="firing", kind="bad_value", pipeline=%q}`, pushed.table()), 1)
	p.await(t, fmt.Sprintf(`ALERTS{alertname="SluiceRejecting", alertstate="firing", pipeline=%q}`, scraped.table()), 1)
	p.await(t, `count(ALERTS)`, 2)
	p.await(t, dashboardQueries(t, pushed.table())["Records and rows"][1], 450.0/900)
	p.await(t, dashboardQueries(t, scraped.table())["Records and rows"][1], 91.0/900)
	p.await(t, dashboardQueries(t, ".*")["Halted pipelines"][0], 1)
	p.await(t, dashboardQueries(t, ".*")["Ready workers"][0], 1)

	all := []string{}
	for title, queries := range dashboardQueries(t, scraped.table()) {
		for _, expr := range queries {
			testbed.Eventually(t, "data in the panel "+title, func() bool { return len(p.query(t, expr)) > 0 })
			all = append(all, expr)
		}
	}
	for _, rule := range alertRules(t) {
		p.query(t, rule.Expr)
		all = append(all, rule.Expr)
	}
	// A misspelt name in an "or" or an "unless" would go unnoticed otherwise.
	for _, name := range regexp.MustCompile(`\b(sluice|process|push)_\w+`).FindAllString(strings.Join(all, " "), -1) {
		require.NotEmpty(t, p.query(t, name), name)
	}
}

func TestMonitoringAlertStories(t *testing.T) {
	t.Parallel()
	const stories = "testdata/alert-stories.yaml"
	succeed(t, exec.Command("promtool", "test", "rules", stories))
	for _, rule := range alertRules(t) {
		require.Contains(t, readFile(t, stories), `alertname="`+rule.Alert+`"`)
		require.Contains(t, readFile(t, root+"/docs/metrics.md"), "`"+rule.Alert+"`")
	}
}
