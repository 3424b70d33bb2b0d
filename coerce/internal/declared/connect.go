package declared

import (
	"strconv"
	"time"
)

// Connect gives the logical type that Kafka Connect or Debezium knows by a name, in
// any format. Parameter reads one of the schema's, and gives "" for one that it lacks.
// The caller checks that the type suits what the schema stores: an Instant is a count
// in an integer, and text in a string.
func Connect(name string, parameter func(name string) string) (t Type, found bool) {
	number := func(name string) int {
		n, _ := strconv.ParseInt(parameter(name), 10, 32)
		return int(n)
	}
	switch name {
	case "org.apache.kafka.connect.data.Decimal":
		if t = (Type{Kind: Decimal, Precision: number("connect.decimal.precision"), Scale: number("scale")}); strconv.Itoa(t.Scale) != parameter("scale") {
			t.Scale = AnyScale
		}
		return t, true
	case "io.debezium.data.Bits":
		return Type{Kind: Bits, Size: number("length")}, true
	}
	t, found = connectTypes[name]
	return t, found
}

var connectTypes = map[string]Type{
	"org.apache.kafka.connect.data.Date":      {Kind: Date},
	"org.apache.kafka.connect.data.Time":      {Kind: Clock, Unit: time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {Kind: Instant, Unit: time.Millisecond},

	"io.debezium.time.Date":           {Kind: Date},
	"io.debezium.time.Time":           {Kind: Clock, Unit: time.Millisecond},
	"io.debezium.time.MicroTime":      {Kind: Clock, Unit: time.Microsecond},
	"io.debezium.time.NanoTime":       {Kind: Clock, Unit: time.Nanosecond},
	"io.debezium.time.MicroDuration":  {Kind: Span, Unit: time.Microsecond},
	"io.debezium.time.NanoDuration":   {Kind: Span, Unit: time.Nanosecond},
	"io.debezium.time.Timestamp":      {Kind: Wall, Unit: time.Millisecond},
	"io.debezium.time.MicroTimestamp": {Kind: Wall, Unit: time.Microsecond},
	"io.debezium.time.NanoTimestamp":  {Kind: Wall, Unit: time.Nanosecond},

	// These come as text.
	"io.debezium.time.ZonedTimestamp": {Kind: Instant, Unit: time.Microsecond},
	"io.debezium.time.IsoTimestamp":   {Kind: Instant, Unit: time.Microsecond},
	"io.debezium.data.Uuid":           {Kind: UUID},
	"io.debezium.data.Enum":           {Kind: Enum},

	// This is a record of a scale and a value.
	"io.debezium.data.VariableScaleDecimal": {Kind: Decimal, Scale: AnyScale},
}

// Narrow applies the connect.type by which Connect marks an integer as smaller than
// its format can say.
func (t *Type) Narrow(connectType string) {
	switch connectType {
	case "int8":
		t.Size = 8
	case "int16":
		t.Size = 16
	}
}
