package sim

func repairRemovals() []removal {
	const removing = "handler/repair/removal.go"
	return []removal{
		{safeguard: "a repair removes only rows that it has replaced", file: removing,
			site: "*f.at(offset) |= {{hasOld}}", change: instead("hasOld|replaced"), focus: "repair,evidence,compaction"},
		{safeguard: "a repair removes its old rows", file: removing,
			site: "if {{len(doomed) > 0}} {", change: never, focus: "repair,evidence"},
		{safeguard: "each batch of a repair has its own id", file: "offsets/repair.go",
			site: "BatchID({{r.Span-s.Remaining(r.Lane)}})", change: instead("0"), focus: "repair,evidence", finds: "is LOST|is REPEATED|did not go on"},
	}
}
