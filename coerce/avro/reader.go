package avro

import (
	"encoding/binary"
	"math"

	"sluice/coerce"
)

// MaxWeightless bounds a message's array items that take no bytes, such as nulls.
// The size of the message bounds all others.
const MaxWeightless = 1 << 16

// reader walks one message. After a failure it reads zeroes, so that only loops
// have to check.
type reader struct {
	// isKey says that a value which is no record has no name.
	isKey      bool
	data       []byte
	at         int
	weightless int64

	// problem says how the message is malformed, at byte failedAt and in that field.
	problem  string
	failedAt int
	field    string
	// err is the writer's error, or a limit's.
	err    error
	failed bool
	zeroes [8]byte
}

func (r *reader) left() int { return len(r.data) - r.at }

func (r *reader) fail(problem string) {
	if !r.failed {
		r.failed, r.problem, r.failedAt = true, problem, r.at
	}
	r.at = len(r.data)
}

// check records an error, and says whether all is well.
func (r *reader) check(err error) bool {
	if err != nil && !r.failed {
		r.failed, r.err, r.at = true, err, len(r.data)
	}
	return !r.failed
}

func (r *reader) long() int64 {
	if r.at < len(r.data) && r.data[r.at] < 0x80 {
		u := int64(r.data[r.at])
		r.at++
		return u>>1 ^ -(u & 1)
	}
	n, size := binary.Varint(r.data[r.at:])
	switch {
	case size == 0:
		r.fail("it ends too soon")
	case size < 0:
		r.fail("a number has more than 64 bits")
	default:
		r.at += size
	}
	return n
}

func (r *reader) int() int64 {
	n := r.long()
	if n < math.MinInt32 || n > math.MaxInt32 {
		r.fail("an int has more than 32 bits")
	}
	return n
}

// bytes reads size bytes, or a length and that many when size is below 0.
func (r *reader) bytes(size int) []byte {
	n := int64(size)
	if size < 0 {
		n = r.long()
	}
	if n < 0 || n > int64(r.left()) {
		r.fail("a length runs past its end")
		return nil
	}
	r.at += int(n)
	return r.data[r.at-int(n) : r.at]
}

// fixed reads up to 8 bytes, and always returns that many.
func (r *reader) fixed(size int) []byte {
	if size > r.left() {
		r.fail("it ends too soon")
		return r.zeroes[:size]
	}
	return r.bytes(size)
}

// index reads the number of one of n choices.
func (r *reader) index(n int, problem string) (i int, ok bool) {
	read := r.long()
	if read < 0 || read >= int64(n) {
		r.fail(problem)
	}
	return int(read), !r.failed
}

const noBranch = "a union has no such branch"

// branch resolves a union, and returns any other plan as it is. It returns nil
// after a failure.
func (r *reader) branch(p *plan) *plan {
	for p.op == opUnion {
		i, ok := r.index(len(p.parts), noBranch)
		if !ok {
			return nil
		}
		p = p.parts[i]
	}
	return p
}

// block reads the number of items that follow in an array or a map, which is 0 at
// its end or after a failure.
func (r *reader) block(weightless bool) int64 {
	n := r.long()
	if n < 0 {
		n = -n
		r.long() // The block's size in bytes only serves to skip it.
	}
	return r.counted(n, weightless)
}

// counted returns a number of items that the data can hold, and else 0.
func (r *reader) counted(n int64, weightless bool) int64 {
	if weightless && n > 0 {
		if r.weightless += min(n, MaxWeightless+1); r.weightless > MaxWeightless {
			r.check(coerce.Rejectf(coerce.OverLimit, "the message holds more than %d items that take no bytes", MaxWeightless))
		}
	} else if n < 0 || n > int64(r.left()) {
		r.fail("it counts more items than it has bytes")
	}
	if r.failed {
		return 0
	}
	return n
}

func (r *reader) value(p *plan, w *coerce.Writer) {
	switch p.op {
	case opString:
		w.String(r.bytes(-1))
	case opLong:
		w.Int(r.long())
	case opInt:
		w.Int(r.int())
	case opNull:
		w.Null()
	case opBool:
		b := r.fixed(1)[0]
		if w.Bool(b == 1); b > 1 {
			r.fail("a boolean is neither 0 nor 1")
		}
	case opFloat:
		w.Float32(math.Float32frombits(binary.LittleEndian.Uint32(r.fixed(4))))
	case opDouble:
		w.Float64(math.Float64frombits(binary.LittleEndian.Uint64(r.fixed(8))))
	case opBytes:
		w.Bytes(r.bytes(p.size))
	case opEnum:
		if i, ok := r.index(len(p.names), "an enum has no such symbol"); ok {
			w.Enum(p.names[i], int64(i))
		}
	case opUnion:
		switch i, ok := r.index(len(p.parts), noBranch); {
		case ok && len(p.typ.Branches) > 1:
			w.Branch(i+1, func() { r.value(p.parts[i], w) })
		case ok:
			r.value(p.parts[i], w)
		}
	case opRecord, opArray, opMap:
		r.container(p, w)
	default:
		r.logical(p, w)
	}
}

func (r *reader) container(p *plan, w *coerce.Writer) {
	switch {
	case p.op == opRecord && r.check(w.BeginObject()):
		r.fields(p, w)
	case p.op == opArray && r.check(w.BeginArray()), p.op == opMap && r.check(w.BeginMap()):
		r.items(p, w)
	default:
		return
	}
	w.End()
}

func (r *reader) fields(p *plan, w *coerce.Writer) {
	for i, part := range p.parts {
		w.Key(p.names[i])
		if r.value(part, w); r.failed {
			if r.field == "" {
				r.field = p.names[i]
			}
			return
		}
	}
}

func (r *reader) items(p *plan, w *coerce.Writer) {
	item, keyed := p.parts[0], p.op == opMap
	weightless := item.weightless && !keyed
	for n := r.block(weightless); n > 0; n = r.block(weightless) {
		for ; n > 0 && r.check(w.Err()); n-- {
			if keyed {
				w.KeyBytes(r.bytes(-1))
			}
			r.value(item, w)
		}
	}
}
