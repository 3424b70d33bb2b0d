package main

import (
	"fmt"
	"slices"

	"sluice/tests/workload"
)

// compare runs sluice and the engine in turn on each workload, and checks that they store the same rows.
func (b *bench) compare() {
	var loads []*load
	for _, w := range workload.All() {
		loads = append(loads, b.jsonLoad(w))
	}
	for _, l := range slices.Concat(loads, b.binaryLoads(), []*load{b.viewLoad(), b.changesLoad(), b.logsLoad()}) {
		if b.wants(l.Name) {
			b.fill(l)
			b.compareOn(l)
			b.discard(l)
		}
	}
}

func (b *bench) compareOn(l *load) {
	contenders := b.contenders
	if l.Name == workload.Logs().Name {
		contenders = []string{today} // The release does not read it.
	}
	var engines, floors []sample
	ours := map[string][]sample{}
	for range b.rounds {
		db := b.table(l)
		engines = append(engines, b.runEngine(l, db))
		want := b.digest(db)
		for _, name := range contenders {
			db = b.table(l)
			ours[name] = append(ours[name], b.run(name, l, db))
			if got := b.digest(db); got != want {
				b.t.Fatalf("%s: %s stored rows with the digest %s, and the engine %s", l.Name, name, got, want)
			}
		}
		if l.Name == workload.Main().Name {
			db = b.table(l)
			floors = append(floors, b.runFloor(l, db))
			db.Exec(b.t, "DROP DATABASE "+db.Name+" SYNC")
		}
	}
	engine := median(engines)
	fmt.Printf("%-9s engine  %s\n", l.Name, engine)
	for _, name := range contenders {
		s := median(ours[name])
		fmt.Printf("%-9s %-7s %s: the same rows, with %.2f times less CPU, %.2f times as fast\n",
			l.Name, name, s, engine.cpu()/s.cpu(), s.recordsPerSecond/engine.recordsPerSecond)
	}
	if len(floors) > 0 {
		floor := median(floors)
		fmt.Printf("%-9s floor   %s: the loader takes %.2f times that\n", l.Name, floor, median(ours[today]).loaderCPU/floor.loaderCPU)
	}
}
