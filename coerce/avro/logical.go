package avro

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"time"

	hamba "github.com/hamba/avro/v2"

	"sluice/coerce"
)

const century = 100 * 365 * 24 * time.Hour

// annotated is a primitive or a fixed.
type annotated interface {
	hamba.LogicalTypeSchema
	hamba.PropertySchema
}

// withLogicalType refines a plan. As the specification asks, a logical type that
// is unknown, or does not suit the type under it, is ignored.
func withLogicalType(p *plan, s annotated) *plan {
	const uuidSize, durationSize = 16, 12
	name := logicalName(s)
	switch {
	case p.op == opInt || p.op == opLong:
		if op, unit, found := timeType(name); found {
			p.op, p.unit = op, unit
		}
	case p.op != opBytes:
	case name == "decimal":
		p.op, p.scale = opDecimal, decimalScale(s)
	case name == "big-decimal" && p.size < 0:
		p.op = opBigDecimal
	case name == "uuid" && p.size == uuidSize:
		p.op = opUUID
	case name == "duration" && p.size == durationSize:
		p.op = opDuration
	}
	return p
}

// logicalName is the logical type, or else the name that Kafka Connect gave.
func logicalName(s annotated) string {
	if logical := s.Logical(); logical != nil {
		return string(logical.Type())
	}
	if name, ok := s.Prop("logicalType").(string); ok {
		return name
	}
	name, _ := s.Prop("connect.name").(string)
	return name
}

func decimalScale(s annotated) int {
	if decimal, ok := s.Logical().(*hamba.DecimalLogicalSchema); ok {
		return decimal.Scale()
	}
	// The precision is missing or too small, which does not change the value.
	scale, _ := s.Prop("scale").(float64)
	return int(min(max(scale, math.MinInt32), math.MaxInt32))
}

func timeType(name string) (_ op, unit time.Duration, found bool) {
	switch name {
	case "date", "io.debezium.time.Date", "org.apache.kafka.connect.data.Date":
		return opDate, 0, true
	case "time-millis", "io.debezium.time.Time", "org.apache.kafka.connect.data.Time":
		return opTime, time.Millisecond, true
	case "time-micros", "io.debezium.time.MicroTime", "io.debezium.time.MicroDuration":
		return opTime, time.Microsecond, true
	case "io.debezium.time.NanoTime", "io.debezium.time.NanoDuration":
		return opTime, time.Nanosecond, true
	case "timestamp-millis", "org.apache.kafka.connect.data.Timestamp":
		return opInstant, time.Millisecond, true
	case "timestamp-micros":
		return opInstant, time.Microsecond, true
	case "timestamp-nanos":
		return opInstant, time.Nanosecond, true
	case "local-timestamp-millis", "io.debezium.time.Timestamp":
		return opWallTime, time.Millisecond, true
	case "local-timestamp-micros", "io.debezium.time.MicroTimestamp":
		return opWallTime, time.Microsecond, true
	case "local-timestamp-nanos", "io.debezium.time.NanoTimestamp":
		return opWallTime, time.Nanosecond, true
	}
	return 0, 0, false
}

func (r *reader) logical(p *plan, w *coerce.Writer) {
	switch p.op {
	case opDate:
		w.Date(r.long())
	case opTime:
		n := r.long()
		if most := int64(century / p.unit); n > most || n < -most {
			r.fail("a time of day is centuries long")
		}
		w.TimeOfDayIn(p.unit, n)
	case opInstant:
		w.InstantIn(p.unit, r.long())
	case opWallTime:
		w.WallTimeIn(p.unit, r.long())
	case opDecimal:
		w.Decimal(r.bytes(p.size), p.scale)
	case opBigDecimal:
		inner := reader{data: r.bytes(-1)}
		unscaled := inner.bytes(-1)
		if w.Decimal(unscaled, int(inner.int())); inner.problem != "" || inner.left() > 0 {
			r.fail("a big-decimal does not hold digits and a scale")
		}
	case opScaledDecimal:
		scale := r.int()
		w.Decimal(r.bytes(-1), int(scale))
	case opUUID:
		writeUUID(r.bytes(p.size), w)
	case opDuration:
		r.duration(w)
	default:
	}
}

func writeUUID(b []byte, w *coerce.Writer) {
	var room [36]byte
	text := room[:0]
	for i := range b {
		if i == 4 || i == 6 || i == 8 || i == 10 {
			text = append(text, '-')
		}
		text = hex.AppendEncode(text, b[i:i+1])
	}
	w.String(w.Keep(text))
}

func (r *reader) duration(w *coerce.Writer) {
	if r.check(w.BeginObject()) {
		for _, name := range [...]string{"months", "days", "milliseconds"} {
			w.Key(name)
			w.Int(int64(binary.LittleEndian.Uint32(r.fixed(4))))
		}
		w.End()
	}
}
