//go:build dist

package ship

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func in(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	return cmd
}

// requireMainJob runs a binary in an empty folder, with nothing but its settings.
func requireMainJob(t *testing.T, binary string) {
	t.Helper()
	j := newJob(t, 2)
	j.send(t, 100)
	cmd := in(t.TempDir(), binary, "run", "--idle-exit", "1s")
	for name, value := range j.settings() {
		cmd.Env = append(cmd.Env, "SLUICE_"+name+"="+value)
	}
	require.Zero(t, testbed.StartProcess(t, cmd).Wait(t).Code)
	j.requireEachOnce(t)
}

func TestDistArchive(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	// With -trimpath, every dependency would be compiled once more.
	succeed(t, in(root, "make", "dist", "DIST="+dist, "VERSION=9.8.7", "TRIMPATH="))
	name := "sluice-9.8.7-" + runtime.GOOS + "-" + runtime.GOARCH
	require.Equal(t, name+".tar.gz: OK\nsluice-9.8.7.tgz: OK\n", succeed(t, in(dist, "sha256sum", "-c", "SHA256SUMS")))
	require.Contains(t, succeed(t, in(dist, "helm", "show", "chart", "sluice-9.8.7.tgz")), "appVersion: 9.8.7")

	succeed(t, in(dist, "tar", "-xzf", name+".tar.gz"))
	binary, licences := filepath.Join(dist, name, "sluice"), filepath.Join(dist, name, "licences")
	require.Contains(t, succeed(t, exec.Command(binary, "version")), "9.8.7")
	requireMainJob(t, binary)

	info, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	require.NotEmpty(t, info.Deps)
	for _, module := range info.Deps {
		require.Contains(t, readFile(t, licences+"/modules.txt"), module.Path+" "+module.Version+"\n")
		require.DirExists(t, filepath.Join(licences, module.Path))
	}
	require.FileExists(t, filepath.Join(dist, name, "LICENSE"))
	require.FileExists(t, licences+"/go/LICENSE")
	require.Contains(t, readFile(t, licences+"/github.com/confluentinc/confluent-kafka-go/v2/kafka/librdkafka_vendor/LICENSES.txt"), "librdkafka")
	for _, library := range []string{"openssl", "zlib", "zstd", "curl"} {
		require.FileExists(t, filepath.Join(licences, library, "LICENSE"), "the bundled librdkafka links it")
	}
}

func TestDistGoInstall(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	cmd := in(root, "go", "install", ".")
	cmd.Env = append(os.Environ(), "GOBIN="+bin)
	succeed(t, cmd)
	requireMainJob(t, filepath.Join(bin, "sluice"))
}
