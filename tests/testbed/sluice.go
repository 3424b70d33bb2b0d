package testbed

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// BinaryVariable names a prebuilt sluice to run, in place of one built from the working tree.
const BinaryVariable = "TESTBED_SLUICE"

// Settings are sluice's settings, named without SLUICE_: Settings{"TABLE": "events"}.
type Settings map[string]string

// With returns a copy with more settings. An empty value removes one.
func (s Settings) With(more Settings) Settings {
	merged := Settings{}
	maps.Copy(merged, s)
	maps.Copy(merged, more)
	maps.DeleteFunc(merged, func(_, value string) bool { return value == "" })
	return merged
}

// Environ returns this process's environment, with these settings in place of any SLUICE_ variable.
func (s Settings) Environ() []string {
	environ := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SLUICE_") })
	for name, value := range s {
		environ = append(environ, "SLUICE_"+name+"="+value)
	}
	return environ
}

// SluiceCommand prepares the real binary, for a test that sets its input or folder before StartProcess.
func SluiceCommand(t TB, settings Settings, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(SluiceBinary(t), args...)
	cmd.Env = settings.Environ()
	return cmd
}

// StartSluice starts the real binary.
func StartSluice(t TB, settings Settings, args ...string) *Process {
	t.Helper()
	return StartProcess(t, SluiceCommand(t, settings, args...))
}

// RunSluice runs the real binary to its end.
func RunSluice(t TB, settings Settings, args ...string) Result {
	t.Helper()
	return StartSluice(t, settings, args...).Wait(t)
}

// SluiceBinary returns the path of the binary, built from the working tree.
func SluiceBinary(t TB) string {
	t.Helper()
	path, err := buildOnce()
	must(t, "building sluice", err)
	return path
}

var buildOnce = sync.OnceValues(build)

// build keeps one binary for each working tree. Go links it only if it is stale, so the first package to ask pays.
func build() (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
		return filepath.Abs(path)
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	dir, err := locked(fmt.Sprintf("sluice-%.6x", sha256.Sum256([]byte(root))), func(dir string) error {
		return runTool(root, "go", "build", "-buildvcs=false", "-o", filepath.Join(dir, "sluice"), ".")
	})
	return filepath.Join(dir, "sluice"), err
}
