package testbed

import (
	_ "embed" // for the engine's script
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	json "github.com/goccy/go-json"
)

//go:embed launcher/engine.py
var engineScript []byte

// Engine is a release of ClickHouse that runs inside a Python process, and cannot listen on a port.
// One goroutine uses it at a time.
type Engine struct {
	requests *json.Encoder
	replies  *json.Decoder
}

// StartEngine installs a package of chdb from PyPI, such as "chdb==3.2.0", and starts it on a new folder.
func StartEngine(t TB, requirement string) *Engine {
	t.Helper()
	packages, err := cached("pypi-"+strings.ReplaceAll(requirement, "==", "-"), func(dir string) error {
		return runTool(dir, "python3", "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade", "--target", dir, requirement)
	})
	must(t, "installing "+requirement, err)
	replies, replying, err := os.Pipe()
	must(t, "making a pipe", err)
	dir := TempDir(t)
	script := filepath.Join(dir, "engine.py")
	must(t, "writing the engine's script", os.WriteFile(script, engineScript, 0o600))
	cmd := exec.Command("python3", script, filepath.Join(dir, "data"))
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "PYTHONPATH="+packages), []*os.File{replying}
	requests, err := cmd.StdinPipe()
	must(t, "making a pipe", err)
	StartProcess(t, cmd)
	must(t, "closing a pipe", replying.Close())
	return &Engine{json.NewEncoder(requests), json.NewDecoder(replies)}
}

// Run runs one statement, and returns its output in a format.
func (e *Engine) Run(sql, format string) ([]byte, error) {
	var reply struct {
		Output []byte
		Error  string
	}
	err := e.requests.Encode(struct{ SQL, Format string }{sql, format})
	if err == nil {
		err = e.replies.Decode(&reply)
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil, errors.New("the engine has ended")
	case reply.Error != "":
		return nil, errors.New(reply.Error)
	}
	return reply.Output, err
}
