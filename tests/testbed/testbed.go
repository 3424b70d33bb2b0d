// Package testbed runs real servers, and the real sluice binary, for tests and for the programs under tests/.
//
// Each server starts by the first way that works here, and says which it took. A server that cannot be had fails
// the test: nothing skips. All that the package starts listens on loopback, and ends with the test or process that
// asked for it. Downloads are kept in sluice-testbed, under the user's cache folder. The ways, in order, are:
//
//   - ClickHouse and its replicas: a binary on PATH; Docker; or the library that its makers publish in npm (570 MB).
//   - Keeper: ClickHouse's, from PATH or Docker; or Apache ZooKeeper from Maven.
//   - Kafka: Docker; Apache Kafka from Maven, on Java 17; or kfake, inside the test's process.
//
// Only those from npm and Maven, and kfake, have been run, on Linux x86-64. The library is the real engine, but has no
// TLS listener, no CREATE USER and no server's shutdown, which the test bed acts out. For replicas, launcher/replica.c
// makes up for four steps of a server's start, in that one build.
//
// The constants that end in Variable name what the environment can change. To keep a pair of servers running while you
// work, run this, and paste the line that it prints into another terminal:
//
//	go run ./tests/testbed/with
package testbed

import (
	"crypto/rand"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// TB is the part of testing.TB that the package needs. Program gives one to code that is not a test.
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	FailNow()
	Failed() bool
	Cleanup(func())
}

// Program runs body as a test would be run, logging to out, and returns an exit code: 0, or 1 if it failed.
func Program(out io.Writer, body func(t TB)) int {
	p := &program{out: out}
	p.run(func() { body(p) })
	for cleanup := p.nextCleanup(); cleanup != nil; cleanup = p.nextCleanup() {
		p.run(cleanup)
	}
	if p.Failed() {
		return 1
	}
	return 0
}

type program struct {
	out      io.Writer
	mu       sync.Mutex
	failed   bool
	cleanups []func()
}

// run gives f a goroutine of its own, which FailNow may end.
func (p *program) run(f func()) {
	var wg sync.WaitGroup
	wg.Go(f)
	wg.Wait()
}

func (p *program) nextCleanup() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.cleanups) - 1
	if last < 0 {
		return nil
	}
	cleanup := p.cleanups[last]
	p.cleanups = slices.Delete(p.cleanups, last, last+1)
	return cleanup
}

func (p *program) Helper() {}

func (p *program) Logf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = fmt.Fprintf(p.out, format+"\n", args...)
}

func (p *program) Errorf(format string, args ...any) {
	p.Logf("FAILED: "+format, args...)
	p.fail()
}

func (p *program) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	p.FailNow()
}

func (p *program) FailNow() {
	p.fail()
	runtime.Goexit()
}

func (p *program) fail() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failed = true
}

func (p *program) Failed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failed
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

// Patience bounds every wait. It is generous, so that a loaded machine is slow but not wrong.
const Patience = 3 * time.Minute

// Eventually waits until done reports true, and fails the test, naming what it waited for, after Patience.
func Eventually(t TB, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("waited %s in vain for %s", Patience, what)
	}
}

// poll asks ever less often, because a slow answer means a busy machine.
func poll(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; !done(); pause = min(pause*3/2, 400*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Unique returns prefix with a random suffix: a name for a database, topic or group on a shared server.
func Unique(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:10])
}

func must(t TB, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testbed: %s: %v", doing, err)
	}
}
