package handler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/handler/internal/intake"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// A log is cut when a replica that lacks its end becomes its leader. Other records
// then take the lost offsets, so only leader epochs show it.

// vouchEvery spaces a worker's tries at finding epochs for positions that lack one.
const vouchEvery = time.Minute

// epochEnds is Epochs.EpochEnds. Without that port, no broker can say.
func (t *topics) epochEnds(ctx context.Context, epochs map[offsets.Key]int32) (map[offsets.Key]offsets.Mark, error) {
	port, ok := t.Kafka.(Epochs)
	if !ok || len(epochs) == 0 {
		return nil, nil
	}
	return outage.Value(ctx, t.wait, func(ctx context.Context) (map[offsets.Key]offsets.Mark, error) { return port.EpochEnds(ctx, epochs) })
}

// heads is Epochs.Heads. Without that port it gives the last stable offsets, and no epochs.
func (t *topics) heads(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Mark, error) {
	if port, ok := t.Kafka.(Epochs); ok {
		return outage.Value(ctx, t.wait, func(ctx context.Context) (map[offsets.Key]offsets.Mark, error) { return port.Heads(ctx, keys) })
	}
	bounds, err := t.bounds(ctx, keys)
	heads := map[offsets.Key]offsets.Mark{}
	for key, log := range bounds {
		heads[key] = offsets.Mark{Epoch: offsets.NoEpoch, End: log.End}
	}
	return heads, err
}

// marksAt finds the epoch of the record before each position, and where that epoch began.
func (t *topics) marksAt(ctx context.Context, state *offsets.State, positions map[offsets.Key]int64) (map[offsets.Key]offsets.Marks, error) {
	if _, ok := t.Kafka.(Epochs); !ok || len(positions) == 0 {
		return nil, nil
	}
	cluster, err := t.list(ctx)
	if err != nil || cluster.ID != state.Source.Cluster {
		return nil, err
	}
	heads, err := t.heads(ctx, slices.DeleteFunc(cluster.Keys(), func(key offsets.Key) bool {
		return positions[key] == 0 || recreated(state, cluster, []offsets.Key{key}) != nil
	}))
	found, earlier := map[offsets.Key]offsets.Marks{}, map[offsets.Key]int32{}
	// reach notes an epoch that reaches a position, and asks about the one before, if that may too.
	reach := func(key offsets.Key, epoch int32, further bool) {
		found[key] = offsets.Marks{}.With(offsets.Mark{Epoch: epoch, End: positions[key]})
		if further && epoch > 0 {
			earlier[key] = epoch - 1
		}
	}
	for key, head := range heads {
		if head.End >= positions[key] {
			reach(key, head.Epoch, true)
		}
	}
	for before := map[offsets.Key]offsets.Mark(nil); err == nil && len(earlier) > 0; {
		asked := earlier
		earlier = map[offsets.Key]int32{}
		var ends map[offsets.Key]offsets.Mark
		ends, err = t.epochEnds(ctx, asked)
		for key, end := range ends {
			end.Epoch = min(end.Epoch, asked[key])
			if end.End < positions[key] {
				found[key] = found[key].With(end)
			} else {
				// All epochs from before the log's start end there.
				reach(key, end.Epoch, end.End > positions[key] && end.End != before[key].End)
			}
		}
		before = ends
	}
	if err != nil {
		return nil, err
	}
	// Only a partition's last mark is checked, so one of a log that was cut would hide the cut.
	cuts, _, err := t.findCuts(ctx, state, slices.Collect(maps.Keys(found)))
	maps.DeleteFunc(found, func(key offsets.Key, _ offsets.Marks) bool { _, isCut := cuts[key]; return isCut })
	return found, err
}

// vouchNew gives epochs to the positions that a change has made, in the same swap. In a
// worker only a new cursor does that: the others have theirs from the records.
func (t *topics) vouchNew(ctx context.Context, from, next *offsets.State) error {
	if t.lane != "" && len(next.Keys(t.lane)) <= len(from.Keys(t.lane)) {
		return nil
	}
	positions, old := next.Unvouched(), from.Unvouched()
	maps.DeleteFunc(positions, func(key offsets.Key, at int64) bool { return old[key] == at })
	found, err := t.marksAt(ctx, next, positions)
	for key, marks := range found {
		next.Vouch(key, marks...)
	}
	return err
}

// vouchOld gives epochs to stored positions that lack one, such as an older build's.
func (t *topics) vouchOld(ctx context.Context, owned []offsets.Key) error {
	if t.since(t.vouchedAt) < vouchEvery || len(owned) == 0 {
		return nil
	}
	before := t.state()
	positions := before.Unvouched()
	maps.DeleteFunc(positions, func(key offsets.Key, _ int64) bool { return !slices.Contains(owned, key) })
	if len(positions) == 0 {
		return nil
	}
	t.vouchedAt = t.Runtime.Now()
	found, err := t.marksAt(ctx, before, positions)
	if err != nil {
		return err
	}
	return t.register.Update(ctx, func(state *offsets.State) error {
		verdict, still := offsets.ErrUnchanged, state.Unvouched()
		for key, marks := range found {
			if len(marks) > 0 && still[key] == positions[key] && sameGeneration(before, state, t.lane) {
				state.Vouch(key, marks...)
				verdict = nil
			}
		}
		return verdict
	})
}

// cut is where a log parts from the one that was read.
type cut struct {
	at int64
	// unsure says that it may part earlier: the state or the broker lacks the epochs to tell.
	unsure bool
}

// findCuts holds logs against a state's marks. whole has those that a broker bears out.
// A replica that was rebuilt after compaction had emptied an epoch can look cut. Adopting it does no harm.
func (t *topics) findCuts(ctx context.Context, state *offsets.State, keys []offsets.Key) (cuts map[offsets.Key]cut, whole map[offsets.Key]bool, err error) {
	cuts, whole = map[offsets.Key]cut{}, map[offsets.Key]bool{}
	ask := map[offsets.Key]int32{}
	for _, key := range keys {
		if last := state.Marks(key).Last(); last.Epoch != offsets.NoEpoch {
			ask[key] = last.Epoch
		}
	}
	for err == nil && len(ask) > 0 {
		var ends map[offsets.Key]offsets.Mark
		ends, err = t.epochEnds(ctx, ask)
		asked := ask
		ask = map[offsets.Key]int32{}
		for key, end := range ends {
			marks := state.Marks(key)
			c, known := cuts[key]
			if !known && marks.Last().BorneOutBy(end) {
				whole[key] = true
				continue
			}
			// Both logs hold what precedes the end of the last epoch that they share.
			shared := marks.Through(min(end.Epoch, asked[key])).Last()
			at := max(shared.End, marks[0].End)
			if end.End >= 0 {
				at = min(at, end.End)
			}
			if known {
				at = min(at, c.at)
			}
			cuts[key] = cut{at: at, unsure: shared.Epoch < min(end.Epoch, asked[key]) || shared.Epoch == offsets.NoEpoch}
			if cuts[key].unsure && shared.Epoch != offsets.NoEpoch {
				ask[key] = shared.Epoch
			}
		}
	}
	return cuts, whole, err
}

func cutHalt(state *offsets.State, cuts map[offsets.Key]cut) *offsets.Halt {
	if len(cuts) == 0 {
		return nil
	}
	keys := slices.SortedFunc(maps.Keys(cuts), offsets.Key.Compare)
	c, read := cuts[keys[0]], state.Marks(keys[0]).Last()
	sign := fmt.Sprintf("the pipeline has reached offset %d under leader epoch %d, but the leader's log parts from that one at offset %d", read.End, read.Epoch, c.at)
	if c.unsure {
		sign += " or before"
	}
	return truncated(keys, sign)
}

// checkCuts halts a lane if a log was cut, and returns those that are shown to be whole.
func (t *topics) checkCuts(ctx context.Context, lane string, keys []offsets.Key) (whole map[offsets.Key]bool, err error) {
	before := t.state()
	cuts, whole, err := t.findCuts(ctx, before, keys)
	if err != nil || len(cuts) == 0 {
		return whole, err
	}
	// A broker that lost the end of one log has often lost others'.
	all, err := t.existing(ctx, before.Keys(lane))
	if err != nil {
		return nil, err
	}
	others, _, err := t.findCuts(ctx, before, slices.DeleteFunc(all, func(k offsets.Key) bool { return slices.Contains(keys, k) }))
	if err != nil {
		return nil, err
	}
	maps.Copy(cuts, others)
	err = t.register.HaltOn(ctx, lane, func(state *offsets.State) *offsets.Halt {
		if !sameGeneration(before, state, lane) {
			return nil
		}
		return cutHalt(before, cuts)
	})
	return whole, err
}

// checkDraft lets a draft pass only if it goes on with the log that the state is of.
// While a partition's leader stays, that takes no question.
func (t *topics) checkDraft(ctx context.Context, d *intake.Draft) error {
	keys, err := t.checkTopics(ctx, t.lane, d.Keys())
	if err != nil {
		return err
	}
	doubted := map[offsets.Key]offsets.Marks{}
	for key, marks := range d.Marks {
		known := t.state().Marks(key)
		fresh := slices.DeleteFunc(slices.Clone(marks), known.Implies)
		if len(fresh) > 1 || len(fresh) == 1 && len(known) > 0 && fresh[0].Epoch != known.Last().Epoch {
			doubted[key] = fresh
		}
	}
	keys = slices.DeleteFunc(keys, func(k offsets.Key) bool { return doubted[k] == nil })
	if _, err := t.checkCuts(ctx, t.lane, keys); err != nil {
		return err
	}
	for i := 0; len(keys) > 0; i++ {
		ask := map[offsets.Key]int32{}
		for _, key := range keys {
			ask[key] = doubted[key][i].Epoch
		}
		ends, err := t.epochEnds(ctx, ask)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if end, said := ends[key]; said && !doubted[key][i].BorneOutBy(end) {
				t.Log.Warn("records were read that the log no longer holds, so they are not loaded", "partition", key.String())
				return fmt.Errorf("%w: the log of %s was cut", offsets.ErrStale, key)
			}
		}
		keys = slices.DeleteFunc(keys, func(k offsets.Key) bool { return len(doubted[k]) == i+1 })
	}
	return nil
}

// truncated words the halt for some logs. The sign is the first one's.
func truncated(keys []offsets.Key, sign string) *offsets.Halt {
	others := ""
	if len(keys) > 1 {
		others = fmt.Sprintf(" So were those of %d more partitions.", len(keys)-1)
	}
	return &offsets.Halt{Kind: offsets.HaltTruncated, Keys: keys, Message: fmt.Sprintf(
		"%s: %s, so the log was truncated, and other records may now have offsets that were loaded.%s Nothing was skipped. "+
			"To go on from where the logs part, run: sluice resolve --adopt-topic", keys[0], sign, others)}
}
