package audit

import "math/bits"

// slot is all that is known of one position.
type slot struct {
	// wanted is what the record gives today, and found what the table holds.
	wanted, found rows
	record        recordKind
	// lettered says that a dead letter stands, which no redrive has loaded.
	lettered bool
	// discarded says that a person has given its dead letter up.
	discarded bool
	// first is the verdict of the first look.
	first verdict
}

// recordKind is what Kafka holds at a position.
type recordKind uint8

const (
	// noRecord is a transaction's marker, an aborted record, or a hole left by compaction.
	noRecord recordKind = iota
	// emptyRecord holds no row: a tombstone, say.
	emptyRecord
	// goodRecord holds rows, of which a transform or SLUICE_MATCH may keep none.
	goodRecord
	// badRecord has a dead letter, or would be rejected today. So its rows are not known.
	badRecord
)

// rows stands for a message's rows in a fixed size: their number, and the sum of
// the hashes of their indexes, which tells {0, 1} from {0, 0}.
type rows struct{ count, sum uint32 }

func (r *rows) add(index uint32) {
	high, low := bits.Mul64(uint64(index)+0x9e3779b97f4a7c15, (uint64(index)+1)*0xd6e8feb86659fd93)
	r.count++
	r.sum += uint32((high ^ low) >> 16)
}

// firstRows is the rows of a message that holds n.
func firstRows(n uint32) rows {
	var r rows
	for index := range n {
		r.add(index)
	}
	return r
}

type verdict uint8

const (
	vacant verdict = iota
	inTable
	deadLettered
	discarded
	filtered
	empty
	unverified
	compactedAway

	// The rest are differences.
	missing
	repeated
	// mixedUp has the right number of rows, but one in another's place.
	mixedUp
	unexpected
)

func (v verdict) differs() bool { return v >= missing }

// judge gives the verdicts on one partition's positions, in their order.
type judge struct {
	Traits
	// numbered says that a message's rows are stored with _row from 0 up, and
	// singleRow that no message so far gave more than one.
	numbered, singleRow bool
	compacted           bool
	// reused says that an earlier log had the same offsets.
	reused bool
	sawRow bool
}

func (j *judge) judge(s *slot) verdict {
	j.sawRow = j.sawRow || s.found.count > 0
	v := j.compare(s)
	switch {
	case v == missing && s.record == goodRecord && j.excusesAbsence():
		return unverified
	case j.reused && v.differs() && v != missing:
		// The surplus may be the earlier log's.
		alone := *s
		alone.found = s.wanted
		if s.record == badRecord && !s.lettered {
			return inTable
		}
		return j.compare(&alone)
	}
	return v
}

func (j *judge) excusesAbsence() bool {
	return j.Blind != "" || j.Overwrites || j.Expires && !j.sawRow
}

func (j *judge) compare(s *slot) verdict {
	stored := s.found.count > 0
	switch {
	case s.record == noRecord:
		return j.compareVacancy(s.found)
	case s.lettered && stored:
		return repeated
	case s.lettered:
		return deadLettered
	case s.discarded && !stored:
		return discarded
	case s.record == badRecord && stored:
		// It was loaded before the table or the settings changed.
		return j.unlessRepeated(s.found, inTable)
	case s.record == badRecord || s.found.count < s.wanted.count:
		return missing
	case s.wanted.count == 0 && stored:
		return unexpected
	case s.record == emptyRecord:
		return empty
	case s.wanted.count == 0:
		return filtered
	case s.found.count > s.wanted.count:
		return repeated
	case s.found != s.wanted:
		return mixedUp
	}
	return inTable
}

func (j *judge) compareVacancy(found rows) verdict {
	switch {
	case found.count == 0:
		return vacant
	case j.compacted:
		return j.unlessRepeated(found, compactedAway)
	}
	return unexpected
}

// unlessRepeated judges the rows of a message that can no longer be decoded.
func (j *judge) unlessRepeated(found rows, otherwise verdict) verdict {
	if j.numbered && found != firstRows(found.count) || !j.numbered && j.singleRow && found.count > 1 {
		return repeated
	}
	return otherwise
}
