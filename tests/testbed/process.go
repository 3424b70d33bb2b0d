package testbed

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a running program whose output is captured.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

// Result is what a program left when it ended. Code is -1 if a signal ended it.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// StartProcess starts cmd, and kills it when the test ends. If the test failed, the end of its output is logged.
func StartProcess(t TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := spawn(cmd)
	must(t, "starting "+cmd.Path, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s (pid %d, exit code %d) wrote:\n%s", cmd, p.PID(), cmd.ProcessState.ExitCode(), p.lastWords())
		}
	})
	return p
}

func spawn(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.SysProcAttr = childAttributes()
	cmd.WaitDelay = time.Second
	started := make(chan error)
	go func() {
		// Linux kills the child when the thread that forked it ends, so that thread is kept until the child has gone.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	return p, <-started
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

func (p *Process) lastWords() string { return tail(p.Stdout()) + tail(p.Stderr()) }

// Signal sends a signal, unless the process has ended. SIGSTOP freezes it and SIGCONT thaws it.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill sends SIGKILL and waits until the process has gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end by itself.
func (p *Process) Wait(t TB) Result {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		t.Fatalf("%s still runs after %s", p.cmd, Patience)
	}
	return Result{Code: p.cmd.ProcessState.ExitCode(), Stdout: p.Stdout(), Stderr: p.Stderr()}
}

// Stop sends SIGTERM and waits for the process to end.
func (p *Process) Stop(t TB) Result {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait(t)
}

// State returns the exit status and resource usage of a process that has ended.
func (p *Process) State() *os.ProcessState {
	<-p.done
	return p.cmd.ProcessState
}

// PeakMB is the most memory that a running process has had resident. It needs Linux. The exit status would not do:
// its figure starts from that of the process that forked it.
func (p *Process) PeakMB(t TB) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	must(t, "reading a process's status", err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kB float64
	_, err = fmt.Sscan(line, &kB)
	must(t, "reading a process's peak memory", err)
	return kB * 1024 / 1e6
}

// Await waits until done reports true, and fails at once if the process ends without that.
func (p *Process) Await(t TB, what string, done func() bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		exited := p.Exited()
		if done() {
			return true
		}
		if exited {
			t.Fatalf("%s ended with code %d while the test waited for %s", p.cmd, p.State().ExitCode(), what)
		}
		return false
	})
}

// AwaitLog waits until standard error holds text.
func (p *Process) AwaitLog(t TB, text string) {
	t.Helper()
	p.Await(t, "a log line with "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

// transcript is a buffer that may be read while a process writes to it.
type transcript struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buffer.Write(data)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buffer.String()
}
