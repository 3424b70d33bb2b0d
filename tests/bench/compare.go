package main

import (
	"fmt"

	"sluice/tests/workload"
)

// compare runs sluice and the engine in turn on each workload, and checks that they store the same rows.
func (b *bench) compare() {
	var loads []*load
	for _, w := range workload.All() {
		loads = append(loads, b.jsonLoad(w))
	}
	for _, l := range append(loads, b.binaryLoads()...) {
		if b.wants(l.Name) {
			b.fill(l)
			b.compareOn(l)
			b.discard(l)
		}
	}
}

func (b *bench) compareOn(l *load) {
	var ours, theirs, floors []sample
	for range b.rounds {
		db := b.table(l)
		ours = append(ours, b.runSluice(l, db))
		want := b.digest(db)
		db = b.table(l)
		theirs = append(theirs, b.runEngine(l, db))
		if got := b.digest(db); got != want {
			b.t.Fatalf("%s: sluice stored rows with the digest %s, and the engine %s", l.Name, want, got)
		}
		if l.Name == workload.Main().Name {
			db = b.table(l)
			floors = append(floors, b.runFloor(l, db))
			db.Exec(b.t, "DROP DATABASE "+db.Name+" SYNC")
		}
	}
	sluice, engine := median(ours), median(theirs)
	fmt.Printf("%-9s sluice  %s\n%-9s engine  %s\n", l.Name, sluice, l.Name, engine)
	fmt.Printf("%-9s the same rows, with %.2f times less CPU, %.2f times as fast\n",
		l.Name, engine.cpu()/sluice.cpu(), sluice.recordsPerSecond/engine.recordsPerSecond)
	if len(floors) > 0 {
		floor := median(floors)
		fmt.Printf("%-9s floor   %s\n%-9s the loader takes %.2f times the floor's CPU\n", l.Name, floor, l.Name, sluice.loaderCPU/floor.loaderCPU)
	}
}
