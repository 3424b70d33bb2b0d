package sim

import (
	"context"

	"sluice/offsets"
)

// epochRecords is how many records each of a partition's leaders takes.
const epochRecords = 11

// cut elects a replica that has only the first two records.
func (l *partitionLog) cut() {
	l.records, l.epoch = l.records[:2], l.epoch+1
}

// epochEnd answers as a broker does: with the latest epoch that it has and that is not past the one asked for.
func (l *partitionLog) epochEnd(epoch int32) offsets.Mark {
	switch {
	case epoch > l.epoch:
		return offsets.Mark{Epoch: offsets.NoEpoch, End: -1}
	case epoch == l.epoch:
		return offsets.Mark{Epoch: epoch, End: l.end()}
	}
	end := offsets.Mark{Epoch: epoch, End: l.first}
	for ; end.End < l.end() && l.records[end.End].epoch <= epoch; end.End++ {
		end.Epoch = l.records[end.End].epoch
	}
	return end
}

// Heads implements handler.Epochs.
func (k *kafka) Heads(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Mark, error) {
	if err := k.request(ctx); err != nil {
		return nil, err
	}
	heads := map[offsets.Key]offsets.Mark{}
	for _, key := range keys {
		l := k.logs[key.Partition]
		heads[key] = offsets.Mark{Epoch: l.epoch, End: l.end()}
	}
	return heads, nil
}

// EpochEnds implements handler.Epochs.
func (k *kafka) EpochEnds(ctx context.Context, epochs map[offsets.Key]int32) (map[offsets.Key]offsets.Mark, error) {
	if err := k.request(ctx); err != nil || k.mute {
		return nil, err
	}
	ends := map[offsets.Key]offsets.Mark{}
	for key, epoch := range epochs {
		ends[key] = k.logs[key.Partition].epochEnd(epoch)
	}
	return ends, nil
}
