package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"sluice/tests/testbed"
)

// worker is a place in which a sluice process runs, as a pod is. It has its own proxies to ClickHouse.
type worker struct {
	world    *world
	pipeline *pipeline
	name     string
	settings testbed.Settings
	// proxies has the addresses of each shard.
	proxies [][]*testbed.Proxy
	log     *os.File
	process atomic.Pointer[testbed.Process]
	// asked is the last process that was sent SIGTERM.
	asked atomic.Pointer[testbed.Process]
}

func newWorker(w *world, p *pipeline, name string) *worker {
	k := &worker{world: w, pipeline: p, name: name}
	inserts := regexp.MustCompile(p.insertPattern())
	var addrs [][]string
	for i := range w.databases {
		k.proxies, addrs = append(k.proxies, nil), append(addrs, nil)
		for _, server := range w.addresses(i) {
			proxy := testbed.StartProxy(w.t, server)
			proxy.Watch(func(request []byte) {
				if inserts.Match(request) {
					w.inserts.Add(1)
				}
			})
			k.proxies[i], addrs[i] = append(k.proxies[i], proxy), append(addrs[i], proxy.Addr)
		}
	}
	if w.keeper != nil {
		// Each worker prefers another replica.
		for i, shard := range addrs {
			first := len(p.workers) % len(shard)
			addrs[i] = slices.Concat(shard[first:], shard[:first])
		}
	}
	k.settings = p.settings.With(w.reaching(addrs)).With(testbed.Settings{"KAFKA_BROKERS": w.workersBrokers()})
	var err error
	k.log, err = os.Create(filepath.Join(w.logs, name+".log"))
	w.must(err)
	w.t.Cleanup(func() { _ = k.log.Close() })
	return k
}

// supervise starts a process whenever there is none, until ctx ends.
func (k *worker) supervise(ctx context.Context) {
	for !k.world.t.Failed() {
		process := k.start()
		select {
		case <-ctx.Done():
			process.Kill()
			return
		case <-process.Done():
		}
		switch code := process.State().ExitCode(); {
		case code == -1, k.asked.Load() == process && code <= 1:
		case code == 3:
			k.world.answerHalt(k.pipeline)
		default:
			k.world.t.Errorf("worker %s gave up with exit code %d: see %s", k.name, code, k.log.Name())
		}
	}
}

func (k *worker) start() *testbed.Process {
	k.pipeline.operator.Lock()
	defer k.pipeline.operator.Unlock()
	k.note("start")
	cmd := testbed.SluiceCommand(k.world.t, k.settings)
	cmd.Stderr = k.log
	process := testbed.StartProcess(quiet{k.world.t}, cmd)
	k.process.Store(process)
	return process
}

// quiet keeps a failed run from printing the last words of a thousand processes.
type quiet struct{ testbed.TB }

func (quiet) Failed() bool { return false }

// note puts what was done to a worker in its log.
func (k *worker) note(what string) {
	fmt.Fprintf(k.log, "--- %s %s\n", time.Now().UTC().Format("15:04:05.000"), what)
}

func (k *worker) signal(signal syscall.Signal) *testbed.Process {
	process := k.process.Load()
	if signal == syscall.SIGTERM {
		k.asked.Store(process)
	}
	process.Signal(signal)
	return process
}

func (k *worker) kill() { <-k.signal(syscall.SIGKILL).Done() }

func (k *worker) freeze(span time.Duration) {
	process := k.signal(syscall.SIGSTOP)
	select {
	case <-process.Done():
	case <-time.After(span):
		process.Signal(syscall.SIGCONT)
	}
}

func (k *worker) eachProxy(do func(*testbed.Proxy)) {
	for _, shard := range k.proxies {
		for _, proxy := range shard {
			do(proxy)
		}
	}
}
