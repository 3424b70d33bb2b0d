package repair

import (
	"context"
	"errors"
	"maps"
	"slices"

	"sluice/coerce"
	"sluice/handler"
	"sluice/handler/internal/intake"
	"sluice/offsets"
)

// fate is what is known of one offset that a repair has passed.
type fate uint8

const (
	// hasOld: some table has a row there that the repair did not write.
	hasOld fate = 1 << iota
	// replaced: the repair's row or dead letter was seen, or the record gives neither.
	replaced
)

// fates covers some consecutive offsets of a partition.
type fates struct {
	offsets.Range
	of []fate
}

func (f fates) at(offset int64) *fate { return &f.of[offset-f.Start] }

// remove removes the old rows of offsets that the repair has passed. It goes by what the tables hold, never by the
// lane's word: a row goes only if what takes its place was seen. It names each batch whose rows go, so that a
// removal which arrives late cannot touch those of a later repair.
func (r *repair) remove(ctx context.Context, ranges []offsets.Range) error {
	// A batch that is older than the new rows would take the loss of all older parts for a TRUNCATE.
	if err := r.Settle(ctx, func(*offsets.Batch) bool { return true }); err != nil {
		return err
	}
	if err := r.Describe(ctx); err != nil {
		return err
	}
	if err := r.checkTables(ctx); err != nil {
		return err
	}
	described := r.Layout().Table
	var doomed []offsets.Range
	var keys []offsets.Key
	var kept int64
	old := map[offsets.BatchID]bool{}
	for rest := ranges; len(rest) > 0; {
		// One scan takes all of a partition's ranges that lie close together.
		n := 1
		for n < len(rest) && rest[n].Key == rest[0].Key && rest[n].End-rest[0].Start <= removeEvery {
			n++
		}
		var found fates
		err := r.Wait.Retry(ctx, func(ctx context.Context) (err error) {
			found, err = r.look(ctx, rest[:n], old)
			return err
		})
		if err != nil {
			return err
		}
		more, stay := found.doomed(rest[:n])
		doomed, kept, keys, rest = append(doomed, more...), kept+stay, append(keys, rest[0].Key), rest[n:]
	}
	// Only now do these show that the rows were seen while the repair held the offsets, and that those are of one log.
	if err := r.CheckTopics(ctx, slices.Compact(keys)); err != nil {
		return err
	}
	if err := r.Register.Read(ctx); err != nil {
		return err
	}
	if state := r.state(); state.Repair() != r.plan || !slices.Equal(state.Removable(), ranges) {
		return nil
	}
	if len(doomed) > 0 {
		r.Log.Info("removing old rows", "ranges", offsets.Describe(doomed))
		batches := slices.Sorted(maps.Keys(old))
		if err := r.Wait.Retry(ctx, func(ctx context.Context) error { return r.tables.Remove(ctx, doomed, batches) }); err != nil {
			return err
		}
	}
	// A view that was added meanwhile may have copied old rows, so the tables are looked at again.
	if err := r.Describe(ctx); err != nil || r.Layout().Table != described {
		return err
	}
	r.report.Kept += kept
	return r.Register.Update(ctx, func(state *offsets.State) error { return state.Removed(r.plan, ranges) })
}

// look finds the fates of one partition's ranges, and adds the batches that wrote old rows there.
func (r *repair) look(ctx context.Context, ranges []offsets.Range, old map[offsets.BatchID]bool) (fates, error) {
	f := fates{Range: ranges[0]}
	f.End = ranges[len(ranges)-1].End
	f.of = make([]fate, f.Len())
	within := func(offset int64) bool {
		i, _ := slices.BinarySearchFunc(ranges, offset+1, func(r offsets.Range, end int64) int { return int(r.End - end) })
		return ranges[i].Start <= offset
	}
	err := r.tables.Batches(ctx, f.Range, func(offset int64, batch offsets.BatchID) {
		if r.plan.Wrote(batch) {
			*f.at(offset) |= replaced
		} else if within(offset) {
			*f.at(offset) |= hasOld
			old[batch] = true
		}
	})
	if err != nil || !slices.Contains(f.of, hasOld) {
		return f, err
	}
	err = r.DeadLetters.Read(ctx, f.Range, r.state().Partition(f.Key).Incarnation, func(l handler.Letter) error {
		if r.plan.Wrote(l.Batch) && l.LoadedBy == 0 {
			*f.at(l.Record.Offset) |= replaced
		}
		return nil
	})
	if err != nil || !slices.Contains(f.of, hasOld) {
		return f, err
	}
	return f, r.findBarren(ctx, f)
}

// findBarren reads the records that have old rows and nothing new, and marks those that give no row now.
func (r *repair) findBarren(ctx context.Context, f fates) error {
	logs, err := r.Kafka.Bounds(ctx, []offsets.Key{f.Key})
	if err != nil {
		return err
	}
	rest := offsets.Intervals{{Start: f.Start + int64(slices.Index(f.of, hasOld)), End: f.End}}.Within(logs[f.Key])
	var records []coerce.Record
	size := 0
	err = r.Kafka.Read(ctx, rest.Of(f.Key), func(run []coerce.Record) (err error) {
		for i := range run {
			if *f.at(run[i].Offset) == hasOld {
				records, size = append(records, run[i].Clone()), size+run[i].Size()
			}
		}
		if len(records) >= r.Options.BatchRows || size >= r.Options.BatchBytes {
			err, records, size = r.markBarren(ctx, f, records), nil, 0
		}
		return err
	})
	if gone, ok := errors.AsType[*handler.GoneError](err); ok {
		return &handler.AwayError{Service: "kafka", Err: gone} // The next try starts from where the log then does.
	}
	if err != nil {
		return err
	}
	return r.markBarren(ctx, f, records)
}

func (r *repair) markBarren(ctx context.Context, f fates, records []coerce.Record) error {
	for len(records) > 0 {
		builder, err := r.newBuilder()
		if err != nil {
			return err
		}
		taken, err := intake.Fill(ctx, builder, records, coerce.Bound{Rows: r.Options.BatchRows, Bytes: r.Options.BatchBytes})
		if err != nil {
			return err
		}
		fruitful, err := r.fruitful(ctx, builder.Result())
		if err != nil {
			return err
		}
		for _, record := range records[:taken] {
			if !fruitful[record.Offset] {
				*f.at(record.Offset) |= replaced
			}
		}
		records = records[taken:]
	}
	return nil
}

// fruitful gives the offsets that would leave a row or a dead letter. Behind a Null table only the views can tell, and they have.
func (r *repair) fruitful(ctx context.Context, result coerce.Result) (map[int64]bool, error) {
	found := map[int64]bool{}
	for _, reject := range result.Rejects {
		found[reject.Record.Offset] = true
	}
	if r.passesOn {
		return found, nil
	}
	if r.Layout().Table.Transformed && result.Block.Rows() > 0 {
		result.Block.Stamp(uint64(r.plan.First), r.Register.Now())
		origins, err := r.Target.DryRun(ctx, r.Layout().Table, result.Block)
		for _, origin := range origins {
			found[origin.Offset] = true
		}
		if _, refused := errors.AsType[*handler.RefusedError](err); !refused {
			return found, err
		}
	}
	for row := range result.Block.Rows() {
		found[result.Block.Origin(row).Offset] = true
	}
	return found, nil
}

// doomed gives few ranges that hold every replaced old row and no other, and counts the offsets whose old rows stay.
func (f fates) doomed(ranges []offsets.Range) (doomed []offsets.Range, kept int64) {
	for _, r := range ranges {
		open := false
		for offset := r.Start; offset < r.End; offset++ {
			switch fate := *f.at(offset); {
			case fate == hasOld:
				kept, open = kept+1, false
			case fate != hasOld|replaced:
			case open:
				doomed[len(doomed)-1].End = offset + 1
			default:
				doomed, open = append(doomed, offsets.Range{Key: f.Key, Interval: offsets.Interval{Start: offset, End: offset + 1}}), true
			}
		}
	}
	return doomed, kept
}
