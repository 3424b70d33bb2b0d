//go:build chart || monitoring || image || dist || docker

package ship

import (
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// succeed runs a command that must exit 0, and returns its standard output.
func succeed(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.Output()
	var stderr []byte
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		stderr = exit.Stderr
	}
	require.NoError(t, err, "%s\n%s%s", cmd, out, stderr)
	return string(out)
}

func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// exchange returns status 0, with the error as the body, while nothing listens.
func exchange(client *http.Client, request *http.Request) (status int, body string) {
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(data)
}

func get(t testing.TB, url string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, url, http.NoBody)
	require.NoError(t, err)
	return exchange(http.DefaultClient, request)
}

func awaitOK(t testing.TB, server *testbed.Process, url string) {
	t.Helper()
	server.Await(t, url, func() bool {
		status, _ := get(t, url)
		return status == http.StatusOK
	})
}
