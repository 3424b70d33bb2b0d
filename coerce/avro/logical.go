package avro

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strings"
	"time"

	hamba "github.com/hamba/avro/v2"

	"sluice/coerce"
	"sluice/coerce/internal/declared"
)

const century = 100 * 365 * 24 * time.Hour

// annotated is a primitive or a fixed.
type annotated interface {
	hamba.LogicalTypeSchema
	hamba.PropertySchema
}

// refine applies a logical type. As the specification asks, one that is unknown, or
// does not suit the type under it, is ignored.
func (p *plan) refine(s annotated) {
	const uuidSize, durationSize = 16, 12
	name := logicalName(s)
	t, found := logicalTypes[name]
	if !found {
		parameters, _ := s.Prop("connect.parameters").(map[string]any)
		t, _ = declared.Connect(name, func(key string) string { text, _ := parameters[key].(string); return text })
	}
	switch counted, isTime := timeOps[t.Kind]; {
	case (p.op == opInt || p.op == opLong) && isTime:
		p.op, p.unit = counted, t.Unit
	case p.op == opInt:
		narrow, _ := s.Prop("connect.type").(string)
		p.typ.Narrow(narrow)
		return
	case p.op == opString && (t.Kind == declared.UUID || t.Kind == declared.Enum || strings.HasSuffix(name, "ZonedTimestamp") || strings.HasSuffix(name, "IsoTimestamp")):
	case p.op != opBytes:
		return
	case name == "decimal":
		t = decimalType(s)
		p.op, p.scale = opDecimal, t.Scale
	case name == "big-decimal" && p.size < 0:
		p.op = opBigDecimal
	case t.Kind == declared.Decimal && t.Scale != declared.AnyScale:
		p.op, p.scale = opDecimal, t.Scale
	case t.Kind == declared.Bits:
		p.op = opBits
	case name == "uuid" && p.size == uuidSize:
		p.op = opUUID
	case name == "duration" && p.size == durationSize:
		p.op = opDuration
	default:
		return
	}
	*p.typ = t
}

var timeOps = map[declared.Kind]op{
	declared.Date: opDate, declared.Clock: opTime, declared.Span: opTime, declared.Instant: opInstant, declared.Wall: opWallTime,
}

var logicalTypes = map[string]declared.Type{
	"date":                   {Kind: declared.Date},
	"time-millis":            {Kind: declared.Clock, Unit: time.Millisecond},
	"time-micros":            {Kind: declared.Clock, Unit: time.Microsecond},
	"timestamp-millis":       {Kind: declared.Instant, Unit: time.Millisecond},
	"timestamp-micros":       {Kind: declared.Instant, Unit: time.Microsecond},
	"timestamp-nanos":        {Kind: declared.Instant, Unit: time.Nanosecond},
	"local-timestamp-millis": {Kind: declared.Wall, Unit: time.Millisecond},
	"local-timestamp-micros": {Kind: declared.Wall, Unit: time.Microsecond},
	"local-timestamp-nanos":  {Kind: declared.Wall, Unit: time.Nanosecond},
	"uuid":                   {Kind: declared.UUID},
	"big-decimal":            {Kind: declared.Decimal, Scale: declared.AnyScale},
	"duration": {Kind: declared.Record, Fields: []declared.Field{
		{Name: "months", Type: durationPart}, {Name: "days", Type: durationPart}, {Name: "milliseconds", Type: durationPart},
	}},
}

var durationPart = &declared.Type{Kind: declared.Uint, Size: 32}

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

func decimalType(s annotated) declared.Type {
	if decimal, ok := s.Logical().(*hamba.DecimalLogicalSchema); ok {
		return declared.Type{Kind: declared.Decimal, Precision: decimal.Precision(), Scale: decimal.Scale()}
	}
	// The precision is missing or too small, which does not change the value.
	scale, _ := s.Prop("scale").(float64)
	return declared.Type{Kind: declared.Decimal, Scale: int(min(max(scale, -math.MaxInt32), math.MaxInt32))}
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
	case opBits:
		w.Bits(r.bytes(p.size))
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
