package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Release is the commit whose deployments, programs and stored data must keep working.
const Release = "bca7a5fe4a7ada912e967bbce6ee21651ebad85f"

// ReleaseSource returns a folder that holds the release's files, from git history.
func ReleaseSource(t TB) string {
	t.Helper()
	dir, err := releaseSource()
	must(t, "checking out the release", err)
	return dir
}

// ReleaseBinary returns the path of the release's binary.
func ReleaseBinary(t TB) string {
	t.Helper()
	source := ReleaseSource(t)
	dir, err := cached("release-binary-"+Release[:7], func(dir string) error {
		return runTool(source, "go", "build", "-buildvcs=false", "-o", filepath.Join(dir, "sluice-release"), ".")
	})
	must(t, "building the release", err)
	return filepath.Join(dir, "sluice-release")
}

// ModuleRoot returns the top folder of the working tree.
func ModuleRoot(t TB) string {
	t.Helper()
	root, err := moduleRoot()
	must(t, "finding the working tree", err)
	return root
}

func moduleRoot() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(module))), nil
}

var releaseSource = sync.OnceValues(func() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	return cached("release-source-"+Release[:7], func(dir string) error {
		archive := filepath.Join(dir, "source.tar")
		if err := runTool(root, "git", "archive", "--output", archive, Release); err != nil {
			return fmt.Errorf("%wThe release comes from git history. In a shallow clone, run: git fetch --unshallow", err)
		}
		if err := runTool(dir, "tar", "-xf", archive); err != nil {
			return err
		}
		return os.Remove(archive)
	})
})
