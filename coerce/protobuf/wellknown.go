package protobuf

import (
	"fmt"
	"math"
	"time"

	"google.golang.org/genproto/googleapis/type/calendarperiod"
	"google.golang.org/genproto/googleapis/type/color"
	"google.golang.org/genproto/googleapis/type/date"
	"google.golang.org/genproto/googleapis/type/datetime"
	"google.golang.org/genproto/googleapis/type/dayofweek"
	"google.golang.org/genproto/googleapis/type/decimal"
	"google.golang.org/genproto/googleapis/type/expr"
	"google.golang.org/genproto/googleapis/type/fraction"
	"google.golang.org/genproto/googleapis/type/interval"
	"google.golang.org/genproto/googleapis/type/latlng"
	"google.golang.org/genproto/googleapis/type/money"
	"google.golang.org/genproto/googleapis/type/month"
	"google.golang.org/genproto/googleapis/type/postaladdress"
	"google.golang.org/genproto/googleapis/type/quaternion"
	"google.golang.org/genproto/googleapis/type/timeofday"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/coerce"
)

func googleTypes() []protoreflect.FileDescriptor {
	return []protoreflect.FileDescriptor{
		calendarperiod.File_google_type_calendar_period_proto, color.File_google_type_color_proto,
		date.File_google_type_date_proto, datetime.File_google_type_datetime_proto,
		dayofweek.File_google_type_dayofweek_proto, decimal.File_google_type_decimal_proto,
		expr.File_google_type_expr_proto, fraction.File_google_type_fraction_proto,
		interval.File_google_type_interval_proto, latlng.File_google_type_latlng_proto,
		money.File_google_type_money_proto, month.File_google_type_month_proto,
		postaladdress.File_google_type_postal_address_proto, quaternion.File_google_type_quaternion_proto,
		timeofday.File_google_type_timeofday_proto,
	}
}

// wellKnown is a type of message that stands for one value.
type wellKnown uint8

const (
	notKnown wellKnown = iota
	// knownWrapper is its only field.
	knownWrapper
	// knownValue is whichever of its fields is set.
	knownValue
	knownTimestamp
	knownDuration
	knownDate
	knownTimeOfDay
	knownDecimal
)

func findWellKnown(m *message) wellKnown {
	known, fields := notKnown, 0
	switch m.name {
	case "google.protobuf.DoubleValue", "google.protobuf.FloatValue", "google.protobuf.Int64Value", "google.protobuf.UInt64Value",
		"google.protobuf.Int32Value", "google.protobuf.UInt32Value", "google.protobuf.BoolValue", "google.protobuf.StringValue",
		"google.protobuf.BytesValue", "google.protobuf.Struct", "google.protobuf.ListValue", "google.protobuf.FieldMask", "google.type.Decimal":
		known, fields = knownWrapper, 1
	case "google.protobuf.Value":
		known, fields = knownValue, 6
	case "google.protobuf.Timestamp":
		known, fields = knownTimestamp, 2
	case "google.protobuf.Duration":
		known, fields = knownDuration, 2
	case "google.type.Date":
		known, fields = knownDate, 3
	case "google.type.TimeOfDay":
		known, fields = knownTimeOfDay, 4
	case "confluent.type.Decimal":
		known, fields = knownDecimal, 3
	}
	// A schema may declare something else under one of these names.
	for i := range fields {
		if m.index(protowire.Number(i+1)) != i {
			return notKnown
		}
	}
	return known
}

func (r *reader) wellKnown(m *message, notes frame) error {
	part := func(number protowire.Number) int64 { return int64(r.last(m, notes, number).bits) }
	small := func(number protowire.Number) int64 { return int64(int32(part(number))) }
	switch m.known {
	case knownWrapper:
		return r.field(m, notes, 0)
	case knownValue:
		// The first field is the null.
		for i := 1; i < len(m.fields); i++ {
			if r.slots[notes.slots+i].first != 0 {
				return r.field(m, notes, i)
			}
		}
		r.w.Null()
	case knownTimestamp:
		r.w.Instant(part(1), small(2))
	case knownDuration:
		return r.span(part(1), small(2))
	case knownTimeOfDay:
		return r.span(small(1)*3600+small(2)*60+small(3), small(4))
	case knownDate:
		r.date(int(small(1)), time.Month(small(2)), int(small(3)))
	case knownDecimal:
		unscaled := r.last(m, notes, 1)
		r.w.Decimal(r.data[unscaled.from:unscaled.to], int(small(3)))
	case notKnown:
	}
	return nil
}

func (r *reader) span(seconds, nanos int64) error {
	const most = math.MaxInt64/int64(time.Second) - 3
	if seconds > most || seconds < -most {
		return coerce.Rejectf(coerce.OutOfRange, "a Protobuf duration of %d seconds is past the 292 years that can be read", seconds)
	}
	r.w.TimeOfDay(seconds*int64(time.Second) + nanos)
	return nil
}

// date writes a day that is partial, or not in the calendar, as text. A column of
// dates then finds it bad, and is not given the day that it rolls over to.
func (r *reader) date(year int, month time.Month, day int) {
	const secondsInDay = 24 * 60 * 60
	t := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch y, m, d := t.Date(); {
	case year == 0 && month == 0 && day == 0:
		r.w.Null()
	case year > 0 && y == year && m == month && d == day:
		r.w.Date(t.Unix() / secondsInDay)
	default:
		r.w.String(fmt.Appendf(nil, "%04d-%02d-%02d", year, month, day))
	}
}
