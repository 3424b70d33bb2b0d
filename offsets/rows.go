package offsets

import (
	"fmt"
	"slices"

	json "github.com/goccy/go-json"
)

// Version is the stored format that this build writes, and the newest it reads.
//
// A new field or kind of row needs no new version if a build that drops the
// field, or only copies the row, still loads correctly.
const Version = 1

// CurrentRules is the State.Rules of a pipeline that this build begins.
const CurrentRules = 1

// The kinds of row in a state.
const (
	KindPipeline  = "pipeline"
	KindPartition = "partition"
	KindBatch     = "batch"
	KindJournal   = "journal"
	// KindRules has a row of its own, since the first release copies a row that it does
	// not know, and drops a field.
	KindRules = "rules"
)

// Rows that are not about one partition have no topic. A pending batch takes
// its index as its partition, so the table's keys are reused and never pile up.
const (
	pipelineSlot = -1
	journalSlot  = -2
	rulesSlot    = -3
)

// Row is one row of the offsets table, less the pipeline's name.
type Row struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Seq       uint64 `json:"seq"`
	WriteID   uint64 `json:"write_id"`
	RowCount  uint32 `json:"row_count"`
	Version   uint16 `json:"version"`
	Kind      string `json:"kind"`
	// NextOffset repeats the live lane's position, for people who read the table
	// with SQL. It is -1 on rows that have none.
	NextOffset int64 `json:"next_offset"`
	// Data is the JSON of a State, Partition, Batch, []Entry or State.Rules, by Kind.
	Data string `json:"data"`
}

// Encode gives the rows that store the state.
func (s *State) Encode() ([]Row, error) {
	rows := make([]Row, 0, 2+len(s.Partitions)+len(s.Pending)+len(s.foreign))
	var failed error
	add := func(kind string, key Key, next int64, value any) {
		data, err := json.Marshal(value)
		if err != nil {
			failed = fmt.Errorf("encoding the %s row of pipeline %q: %w", kind, s.Pipeline, err)
		}
		rows = append(rows, Row{Topic: key.Topic, Partition: key.Partition, Kind: kind, NextOffset: next, Data: string(data)})
	}
	add(KindPipeline, Key{Partition: pipelineSlot}, -1, s)
	if s.Rules > 0 {
		add(KindRules, Key{Partition: rulesSlot}, -1, s.Rules)
	}
	if len(s.Journal) > 0 {
		add(KindJournal, Key{Partition: journalSlot}, -1, s.Journal)
	}
	for i := range s.Pending {
		add(KindBatch, Key{Partition: int32(i)}, -1, &s.Pending[i])
	}
	for i := range s.Partitions {
		p, next := &s.Partitions[i], int64(-1)
		if c, ok := p.Cursors[Live]; ok {
			next = c.Next()
		}
		add(KindPartition, p.Key, next, p)
	}
	rows = append(rows, s.foreign...)
	for i := range rows {
		rows[i].Seq, rows[i].WriteID, rows[i].RowCount, rows[i].Version = s.Seq, s.WriteID, uint32(len(rows)), Version
	}
	return rows, failed
}

// Decode builds a state from the rows of one scan, in any order. It uses those
// at the highest seq. No rows give a state with Seq 0. Its error is a *Halt.
func Decode(pipeline string, rows []Row) (*State, error) {
	s := &State{Pipeline: pipeline}
	top, err := topRows(pipeline, rows)
	if err != nil || len(top) == 0 {
		s.Rules = CurrentRules
		return s, err
	}
	s.Seq, s.WriteID = top[0].Seq, top[0].WriteID
	for _, r := range top {
		if err := s.decodeRow(r); err != nil {
			return nil, broken(pipeline, "its %s row at seq %d does not parse (%v)", r.Kind, r.Seq, err)
		}
	}
	return s, nil
}

// StoredAs reports whether Decode would give this very state for the rows, going
// by their marks and their count.
func (s *State) StoredAs(rows []Row) bool {
	var seen, want uint32
	for _, r := range rows {
		switch {
		case r.Seq < s.Seq:
		case r.Seq == s.Seq && r.WriteID == s.WriteID:
			seen, want = seen+1, r.RowCount
		default:
			return false
		}
	}
	return seen > 0 && seen == want
}

// Top returns the highest seq among the rows, and the greatest write id there.
func Top(rows []Row) (seq, writeID uint64) {
	for _, r := range rows {
		if r.Seq > seq || r.Seq == seq && r.WriteID > writeID {
			seq, writeID = r.Seq, r.WriteID
		}
	}
	return seq, writeID
}

func (s *State) decodeRow(r Row) error {
	data := []byte(r.Data)
	switch r.Kind {
	case KindPipeline:
		return json.Unmarshal(data, s)
	case KindRules:
		return json.Unmarshal(data, &s.Rules)
	case KindJournal:
		return json.Unmarshal(data, &s.Journal)
	case KindBatch:
		s.Pending = append(s.Pending, Batch{})
		return json.Unmarshal(data, &s.Pending[len(s.Pending)-1])
	case KindPartition:
		p := Partition{Key: r.key()}
		if err := json.Unmarshal(data, &p); err != nil {
			return err
		}
		for lane, c := range p.Cursors {
			if len(c.Todo) == 0 {
				return fmt.Errorf("the cursor of lane %q on %s has no position", lane, p.Key)
			}
		}
		s.Partitions = append(s.Partitions, p)
	default:
		s.foreign = append(s.foreign, r)
	}
	return nil
}

func (r Row) key() Key { return Key{r.Topic, r.Partition} }

// topRows picks the rows of the latest write, sorted by key, and checks that
// they are one whole write.
func topRows(pipeline string, rows []Row) ([]Row, error) {
	var top []Row
	for _, r := range rows {
		switch {
		case len(top) == 0 || r.Seq > top[0].Seq:
			top = append(top[:0], r)
		case r.Seq == top[0].Seq:
			top = append(top, r)
		}
	}
	for _, r := range top {
		if r.Version > Version {
			return nil, &Halt{Kind: HaltNewerFormat, Message: fmt.Sprintf(
				"pipeline %q is stored in format %d, and this build reads formats up to %d. Nothing was written. "+
					"Upgrade sluice on this worker, then run: sluice run", pipeline, r.Version, Version)}
		}
		if r.WriteID != top[0].WriteID {
			return nil, broken(pipeline, "two writes both took seq %d", r.Seq)
		}
	}
	slices.SortFunc(top, func(a, b Row) int { return a.key().Compare(b.key()) })
	// A swap that the network delivered twice leaves equal rows.
	top = slices.Compact(top)
	if len(top) > 0 && len(top) != int(top[0].RowCount) {
		return nil, broken(pipeline, "seq %d has %d of its %d rows", top[0].Seq, len(top), top[0].RowCount)
	}
	return top, nil
}

func broken(pipeline, format string, args ...any) *Halt {
	return &Halt{Kind: HaltStateBroken, Message: fmt.Sprintf(
		"the state of pipeline %q in sluice_offsets is not whole: %s. Nothing was written. "+
			"Restore the table, or to go on from the group's commits, run: sluice resolve --from-commits",
		pipeline, fmt.Sprintf(format, args...))}
}
