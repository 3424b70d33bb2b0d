//go:build image

package ship

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// image is the files that the Dockerfile would copy, and what it says of how they run.
type image struct {
	root, user      string
	env, entrypoint []string
}

func layImage(t *testing.T) image {
	t.Helper()
	img := image{root: filepath.Join(t.TempDir(), "root")}
	succeed(t, exec.Command(root+"/packaging/rootfs.sh", img.root, testbed.SluiceBinary(t)))
	stage := regexp.MustCompile(`(?s)FROM scratch AS base\n.*?\n\n`).FindString(readFile(t, root+"/Dockerfile"))
	for line := range strings.Lines(stage) {
		switch instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " "); instruction {
		case "USER":
			img.user = rest
		case "ENV":
			img.env = append(img.env, rest)
		case "ENTRYPOINT":
			require.NoError(t, json.Unmarshal([]byte(rest), &img.entrypoint))
		}
	}
	require.NotEmpty(t, img.entrypoint)
	// A container runtime adds this file.
	writeFile(t, filepath.Join(img.root, "etc/hosts"), "127.0.0.1 localhost kafka clickhouse\n")
	return img
}

// start runs the entry point in a mount namespace of its own, with the image as its read-only root.
func (img image) start(t *testing.T, settings testbed.Settings) *testbed.Process {
	t.Helper()
	const script = `root=$1; shift
		mount --bind "$root" "$root"
		mount -o remount,bind,ro "$root"
		mount -t proc proc "$root/proc"
		exec env -i "$@"`
	require.Contains(t, settings["HTTP_ADDR"], "127.0.0.1:", "the image's own address is every interface's")
	command := append([]string{"--mount", "sh", "-ec", script, "sh", img.root}, img.env...)
	for name, value := range settings {
		command = append(command, "SLUICE_"+name+"="+value)
	}
	command = append(command, "/usr/sbin/chroot", "--userspec="+img.user, "--groups=", img.root)
	return testbed.StartProcess(t, exec.Command("unshare", append(command, img.entrypoint...)...))
}

func TestImageRunsTheMainJob(t *testing.T) {
	t.Parallel()
	img, j, addr := layImage(t), newJob(t, 2), testbed.FreeAddr()
	require.Contains(t, img.env, "SLUICE_HTTP_ADDR=:9090")
	j.send(t, 1000)
	// Both drivers must look a name up with what the image has.
	worker := img.start(t, j.settings().With(testbed.Settings{
		"HTTP_ADDR":      addr,
		"KAFKA_BROKERS":  strings.Replace(j.kafka.Addr, "127.0.0.1", "kafka", 1),
		"CLICKHOUSE_DSN": strings.Replace(j.db.DSN(), "127.0.0.1", "clickhouse", 1),
	}))
	awaitOK(t, worker, "http://"+addr+"/readyz")
	worker.Await(t, "the rows", func() bool { return j.loaded(t) })

	proc := fmt.Sprintf("/proc/%d/", worker.PID())
	require.Contains(t, readFile(t, proc+"status"), "Uid:\t65532\t65532")
	require.Contains(t, readFile(t, proc+"status"), "CapEff:\t0000000000000000")
	require.Regexp(t, `(?m)^\S+ / \S+ ro,`, readFile(t, proc+"mounts"))
	require.NoFileExists(t, proc+"root/bin/sh")

	require.Zero(t, worker.Stop(t).Code)
	require.NotContains(t, worker.Stderr(), `"level":"WARN"`)
	j.requireEachOnce(t)
}

func TestImageTrustsItsCAFile(t *testing.T) {
	t.Parallel()
	img, j, ca := layImage(t), newJob(t, 1), testbed.NewCA(t)
	proxy := testbed.StartTLSProxy(t, j.db.Server.Addr, ca.ServerTLS(t))
	j.send(t, 10)
	// Variables alone make it a backfill.
	settings := j.settings().With(testbed.Settings{
		"HTTP_ADDR": testbed.FreeAddr(), "BACKFILL_FROM": "earliest", "CLICKHOUSE_DSN": j.db.DSNVia(proxy.Addr) + "?secure=true",
	})
	refused := img.start(t, settings).Wait(t)
	require.NotZero(t, refused.Code)
	require.Contains(t, refused.Stderr, "certificate")

	bundle := filepath.Join(img.root, "etc/ssl/certs/ca-certificates.crt")
	writeFile(t, bundle, readFile(t, bundle)+string(ca.CertPEM))
	require.Zero(t, img.start(t, settings).Wait(t).Code)
	j.requireEachOnce(t)
}

// The compose file's table and settings, on servers that are not containers.
func TestImageWithTheComposeFile(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct{ Environment map[string]string }
		Configs  map[string]struct{ Content string }
	}
	require.NoError(t, json.Unmarshal([]byte(succeed(t, exec.Command("docker-compose", "-f", root+"/compose.yaml", "config", "--format", "json"))), &compose))
	kafka, server := testbed.StartFakeKafka(t), testbed.StartClickHouse(t, testbed.ClickHouseOptions{})
	db := server.Database(t)
	db.Exec(t, strings.Split(strings.TrimSuffix(strings.TrimSpace(compose.Configs["table"].Content), ";"), ";")...)
	kafka.NamedTopic(t, "events", 4).Send(t, `{"id": 1, "name": "one"}`, `{"id": "two"}`)

	settings := testbed.Settings{"HTTP_ADDR": testbed.FreeAddr(), "IDLE_EXIT": "1s"}
	here := strings.NewReplacer("kafka:9092", kafka.Addr, ":demo@clickhouse:9000", "@"+server.Addr)
	for name, value := range compose.Services["sluice"].Environment {
		settings[strings.TrimPrefix(name, "SLUICE_")] = here.Replace(value)
	}
	require.Zero(t, layImage(t).start(t, settings).Wait(t).Code)
	require.Equal(t, [][]string{{"1", "one"}}, db.Rows(t, "SELECT id, name FROM demo.events"))
	require.Equal(t, "id", db.Value(t, "SELECT column FROM demo.sluice_dead_letters"))
}
