package testbed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const scratchPrefix = "sluice-testbed-"

// cached returns the folder of that name in the user's cache, calling fill first unless an earlier call succeeded.
// Test packages run as separate processes, so a file lock decides which of them fills it.
func cached(name string, fill func(dir string) error) (string, error) {
	return locked(name, func(dir string) error {
		complete := filepath.Join(dir, ".complete")
		if _, err := os.Stat(complete); err == nil {
			return nil
		}
		if err := fill(dir); err != nil {
			return err
		}
		return os.WriteFile(complete, nil, 0o600)
	})
}

// locked runs work on a folder in the user's cache, while no other process does.
func locked(name string, work func(dir string) error) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "sluice-testbed", name)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	return dir, work(dir)
}

// scratchDir makes a folder named after this process. A shared server outlives every test, and a killed process
// cleans nothing up, so it first removes the folders of processes that have ended.
func scratchDir() (string, error) {
	old, _ := filepath.Glob(filepath.Join(os.TempDir(), scratchPrefix+"*"))
	for _, dir := range old {
		owner, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(dir), scratchPrefix), "-")
		if pid, err := strconv.Atoi(owner); err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_ = os.RemoveAll(dir)
		}
	}
	return os.MkdirTemp("", fmt.Sprintf("%s%d-", scratchPrefix, os.Getpid()))
}

// TempDir returns a folder that is removed when the test ends.
func TempDir(t TB) string {
	t.Helper()
	dir, err := scratchDir()
	must(t, "making a folder", err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// FreeAddr returns a loopback address on which nothing listens. Its port lies below the ephemeral range, so that
// no outgoing connection takes it while a server restarts.
func FreeAddr() string {
	const lowest, count = 20000, 12000
	for {
		addr := "127.0.0.1:" + strconv.Itoa(lowest+rand.IntN(count))
		if listener, err := net.Listen("tcp", addr); err == nil {
			_ = listener.Close()
			return addr
		}
	}
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

func onPath(programs ...string) bool {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return false
		}
	}
	return true
}

// runTool runs a program to its end in dir, and puts its output in the error if it fails.
func runTool(dir, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, tail(string(output)))
	}
	return nil
}

// tail keeps the end of a long output.
func tail(output string) string {
	const most = 6000
	if len(output) > most {
		return "…" + output[len(output)-most:]
	}
	return output
}
