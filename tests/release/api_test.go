// Package release checks that programs written against the release still compile.
//
// apidiff takes a type that moves to another package for a break, even behind an alias, so
// released types stay where they are.
package release

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"

	"sluice/tests/testbed"
)

func goTool(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	output, err := cmd.Output()
	require.NoError(t, err, "go %s in %s:\n%s", args[0], dir, complaints.String())
	return string(output)
}

// released lists the packages that a program could import from the release, those for tests aside.
func released(t *testing.T) []string {
	t.Helper()
	all := strings.Fields(goTool(t, testbed.ReleaseSource(t), "list", "./..."))
	return slices.DeleteFunc(all, func(path string) bool {
		return path == "sluice" || strings.HasPrefix(path, "sluice/tests/") || strings.Contains(path, "/internal/")
	})
}

// compiled reads packages as the compiler gives them, which the build cache mostly holds already.
func compiled(t *testing.T, dir string, paths []string) types.Importer {
	t.Helper()
	files := map[string]string{}
	for line := range strings.Lines(goTool(t, dir, append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
}

func TestNoReleasedNameHasChanged(t *testing.T) {
	paths := released(t)
	require.Contains(t, paths, "sluice/handler")
	before, after := compiled(t, testbed.ReleaseSource(t), paths), compiled(t, testbed.ModuleRoot(t), paths)
	for _, path := range paths {
		old, err := before.Import(path)
		require.NoError(t, err)
		current, err := after.Import(path)
		require.NoError(t, err)
		for _, change := range apidiff.Changes(old, current).Changes {
			assert.True(t, change.Compatible, "%s: %s", path, change.Message)
		}
	}
}

// The release's simulation implements every port, and its wiring calls every adapter.
func TestProgramsWrittenAgainstTheReleaseCompile(t *testing.T) {
	source, root := testbed.ReleaseSource(t), testbed.ModuleRoot(t)
	program, err := filepath.Abs("testdata/program")
	require.NoError(t, err)
	compile(t, source, program)
	compile(t, root, program, filepath.Join(source, "tests/sim"), filepath.Join(source, "infra/app"))
}

// compile builds the packages in some folders as if they lay in a module.
func compile(t *testing.T, module string, folders ...string) {
	t.Helper()
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	overlayFile := filepath.Join(t.TempDir(), "overlay.json")
	args := []string{"build", "-overlay", overlayFile}
	for _, folder := range folders {
		files, err := filepath.Glob(filepath.Join(folder, "*.go"))
		require.NoError(t, err)
		require.NotEmpty(t, files, folder)
		place := "./outside/" + filepath.Base(folder)
		for _, file := range files {
			overlay.Replace[filepath.Join(module, place, filepath.Base(file))] = file
		}
		args = append(args, place)
	}
	text, err := json.Marshal(overlay)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlayFile, text, 0o600))
	goTool(t, module, args...)
}
