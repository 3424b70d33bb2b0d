package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A runner starts and ends one server, again and again, on the same data and ports.
type runner interface {
	start() error
	// stop asks the server to shut down in order, and kill does not ask. Both return once it has gone.
	stop() error
	kill() error
	// failure says why a server that should be running is not, or returns nil.
	failure() error
	// remove kills the server and frees what it holds outside its folder.
	remove()
}

// server is the life cycle that ClickHouse and Kafka have in common.
type server struct {
	// Way says how the server runs.
	Way string

	name   string
	dir    string
	runner runner
	ready  func() error
	shared bool
}

// Kill ends the server with SIGKILL.
func (s *server) Kill(t TB) {
	t.Helper()
	must(t, "killing "+s.name, s.own(t).kill())
}

// Stop shuts the server down in order.
func (s *server) Stop(t TB) {
	t.Helper()
	must(t, "stopping "+s.name, s.own(t).stop())
}

// Start starts a stopped or killed server on the same data and addresses, and waits until it answers.
func (s *server) Start(t TB) {
	t.Helper()
	s.own(t)
	must(t, "starting "+s.name, s.launch())
}

// PID returns the server's process id, or 0 if it is not a child of this process.
func (s *server) PID() int {
	if local, ok := s.runner.(*localRunner); ok {
		return local.process.PID()
	}
	return 0
}

func (s *server) own(t TB) runner {
	t.Helper()
	if s.shared {
		t.Fatalf("testbed: other tests use this %s; one that stops a server needs its own, from Start%[1]s", s.name)
	}
	return s.runner
}

func (s *server) launch() error {
	if err := s.runner.start(); err != nil {
		return err
	}
	var unready, failure error
	poll(func() bool {
		unready, failure = s.ready(), s.runner.failure()
		return unready == nil || failure != nil
	})
	return errors.Join(failure, unready)
}

func (s *server) remove() {
	if s.runner != nil {
		s.runner.remove()
	}
	_ = os.RemoveAll(s.dir)
}

// localRunner runs a server as a child process.
type localRunner struct {
	command func() *exec.Cmd
	// drain, if set, runs ahead of an orderly stop.
	drain   func() error
	process *Process
}

func (r *localRunner) start() error {
	process, err := spawn(r.command())
	if err == nil {
		r.process = process
	}
	return err
}

func (r *localRunner) stop() error {
	if r.drain != nil {
		if err := r.drain(); err != nil {
			return err
		}
	}
	r.process.Signal(syscall.SIGTERM)
	select {
	case <-r.process.Done():
		return nil
	case <-time.After(Patience):
		return fmt.Errorf("it still runs %s after SIGTERM:\n%s", Patience, r.process.lastWords())
	}
}

func (r *localRunner) kill() error {
	r.remove()
	return nil
}

func (r *localRunner) failure() error {
	if !r.process.Exited() {
		return nil
	}
	return fmt.Errorf("it ended with %s:\n%s", r.process.State(), r.process.lastWords())
}

func (r *localRunner) remove() {
	if r.process != nil {
		r.process.Kill()
	}
}
