package testbed

import (
	"errors"
	"syscall"
)

// Freeze stops the server with SIGSTOP. Its connections stay open, and silent.
func (s *server) Freeze(t TB) {
	t.Helper()
	must(t, "freezing "+s.name, freeze(s.own(t), true))
}

// Thaw lets a frozen server go on.
func (s *server) Thaw(t TB) {
	t.Helper()
	must(t, "thawing "+s.name, freeze(s.own(t), false))
}

func freeze(r runner, frozen bool) error {
	signal, command := syscall.SIGCONT, "unpause"
	if frozen {
		signal, command = syscall.SIGSTOP, "pause"
	}
	switch r := r.(type) {
	case *localRunner:
		r.process.Signal(signal)
		return nil
	case *containerRunner:
		return runTool("", "docker", command, r.container.GetContainerID())
	}
	return errors.New("it has no process of its own")
}
