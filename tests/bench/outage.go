package main

import (
	"fmt"
	"time"

	"sluice/tests/testbed"
	"sluice/tests/workload"
)

// outage measures a worker's memory when an insert in the middle of a backlog goes wrong.
func (b *bench) outage() {
	const away = time.Minute
	l := b.jsonLoad(workload.Main())
	b.fill(l)
	for _, c := range []struct {
		name string
		// strike is nil where the worker is killed, and the next one replays its batch.
		strike func(*testbed.Proxy)
	}{
		{"refusing", (*testbed.Proxy).Refuse},
		{"silent", (*testbed.Proxy).Stall},
		{"killed", nil},
	} {
		if !b.wants(c.name) {
			continue
		}
		db, proxy := b.table(l), testbed.StartProxy(b.t, b.server.Addr)
		settings := b.workerSettings(l, db).With(testbed.Settings{"CLICKHOUSE_DSN": db.DSNVia(proxy.Addr)})
		held, release := make(chan struct{}), make(chan struct{})
		proxy.Set(testbed.Trap{Pattern: `INSERT INTO \S*events`, Skip: 3, At: testbed.BeforeData, Do: func() { close(held); <-release }})
		worker := testbed.StartSluice(b.t, settings)
		select {
		case <-held:
		case <-worker.Done():
			b.t.Fatalf("%s: sluice ended early", c.name)
		case <-time.After(testbed.Patience):
			b.t.Fatalf("%s: the backlog is too short for four batches", c.name)
		}
		if c.strike == nil {
			worker.Kill()
			close(release)
			worker = testbed.StartSluice(b.t, settings)
		} else {
			c.strike(proxy)
			close(release)
			time.Sleep(away)
			proxy.Restore()
		}
		b.follow(l, db, func() {})
		fmt.Printf("%-9s %.0f MB at its peak\n", c.name, worker.PeakMB(b.t))
		worker.Stop(b.t)
		b.checkEachOnce(l, db)
	}
	b.discard(l)
}
