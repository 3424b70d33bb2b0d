package coerce

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/value"
)

// source is where a column's values come from.
type source uint8

const (
	fromField source = iota
	fromTopic
	fromPartition
	fromOffset
	fromRow
	fromBatch
	fromBatchTime
	fromKey
	fromTimestamp
	fromTimestampType
	fromHeaders
	fromHeaderNames
	fromHeaderValues
	fromContent
	fromSchemaID
	fromSchemaName
	fromTimestampMs
	fromConstant
	fromUnmatched
)

// sourceNamed returns what sluice fills a column of that name with.
func sourceNamed(name string) source {
	switch name {
	case "_topic":
		return fromTopic
	case "_partition":
		return fromPartition
	case "_offset":
		return fromOffset
	case "_row":
		return fromRow
	case "_batch":
		return fromBatch
	case "_batch_time":
		return fromBatchTime
	case "_key":
		return fromKey
	case "_timestamp":
		return fromTimestamp
	case "_timestamp_type":
		return fromTimestampType
	case "_headers":
		return fromHeaders
	case "_headers.name", "_headers.key":
		return fromHeaderNames
	case "_headers.value":
		return fromHeaderValues
	case "_content":
		return fromContent
	case "_schema_id":
		return fromSchemaID
	case "_schema_name":
		return fromSchemaName
	case "_timestamp_ms":
		return fromTimestampMs
	default:
		return fromField
	}
}

// sourceOf is sourceNamed, and knows the names that clickhouse_sinker fills. A table
// that is ordered by those would collapse its rows if they stayed zero.
func sourceOf(column string) source {
	switch column {
	case "__kafka_topic", "__kafka_partition", "__kafka_offset", "__kafka_key", "__kafka_timestamp":
		return sourceNamed(strings.TrimPrefix(column, "__kafka"))
	default:
		return sourceNamed(column)
	}
}

// isPosition says that recovery and audits rest on the value, so that nothing may
// stand in for it.
func (s source) isPosition() bool { return s >= fromTopic && s <= fromBatchTime }

// yields says that a field of the source's name comes first.
func (s source) yields() bool { return s >= fromSchemaID && s <= fromTimestampMs }

// check says why a type is wrong for a source.
func (s source) check(t column.Type) error {
	is := func(families ...column.Family) (ok bool) {
		for _, family := range families {
			ok = ok || t.Family == family
		}
		return ok
	}
	ok, wanted := true, ""
	switch s {
	case fromTopic:
		ok, wanted = is(column.Strings), "String or LowCardinality(String)"
	case fromPartition, fromRow:
		ok, wanted = is(column.Integers), "an integer, such as UInt32"
	case fromOffset:
		ok, wanted = t.Bare == "UInt64" || t.Bare == "Int64", "UInt64 or Int64"
	case fromBatch:
		ok, wanted = t.Bare == "UInt64", "UInt64"
	case fromBatchTime:
		ok, wanted = is(column.Moments, column.Dates), "DateTime64, DateTime or Date"
	case fromTimestamp:
		ok = is(column.Moments, column.Dates, column.Strings) || t.Bare == "UInt64" || t.Bare == "Int64"
		wanted = "DateTime64, DateTime, Date, String, or Int64 for milliseconds"
	case fromTimestampType:
		ok = is(column.Strings, column.Integers, column.Enums) && takes(t, new(CreateTime.label())) == nil && takes(t, new(LogAppendTime.label())) == nil
		wanted = "String, an integer, or an Enum with the labels CreateTime and LogAppendTime"
	case fromHeaders:
		ok = is(column.Maps, column.Arrays, column.Documents, column.Strings)
		wanted = "Map(String, String), Array(Tuple(String, String)), JSON or String"
	case fromHeaderNames, fromHeaderValues:
		ok, wanted = is(column.Arrays), "Array(String)"
	case fromUnmatched:
		ok, wanted = is(column.Maps, column.Documents, column.Strings), "JSON, Map(String, String) or String"
	default:
	}
	if !ok {
		return fmt.Errorf("sluice fills it, so its type must be %s", wanted)
	}
	return nil
}

// takes says why a type does not take a value.
func takes(t column.Type, v *value.Value) error {
	c := column.Context{Arena: new(value.Arena)}
	if !c.Put(t.Make(), v) {
		return errors.New(c.Fault.String())
	}
	return nil
}

func (t TimestampType) label() value.Value {
	names := [...]string{NoTimestamp: "NoTimestamp", CreateTime: "CreateTime", LogAppendTime: "LogAppendTime"}
	if t < 0 || int(t) >= len(names) {
		t = NoTimestamp
	}
	return value.Value{Kind: value.Label, Text: names[t], Int: int64(t)}
}

// stampValue is the value of _batch or _batch_time.
func (s source) stampValue(batch uint64, planned time.Time) *value.Value {
	if s == fromBatch {
		return &value.Value{Kind: value.Uint, Int: int64(batch)}
	}
	return &value.Value{Kind: value.Instant, Int: planned.Unix(), Nanos: int32(planned.Nanosecond())}
}

// valueOf returns what a record gives a column that sluice fills. It is good until
// the next call.
func (w *worker) valueOf(s source, family column.Family) *value.Value {
	r, v := w.record, &w.spare
	switch s {
	case fromTopic:
		*v = value.Value{Kind: value.String, Text: r.Topic}
	case fromPartition:
		*v = value.Value{Kind: value.Int, Int: int64(r.Partition)}
	case fromOffset:
		*v = value.Value{Kind: value.Int, Int: r.Offset}
	case fromRow:
		*v = value.Value{Kind: value.Int, Int: int64(w.block.Rows() - w.first)}
	case fromSchemaID:
		*v = nullIfEmpty(w.writer.schemaID)
	case fromSchemaName:
		*v = nullIfEmpty(w.writer.schemaName)
	case fromContent:
		*v = textOrNull(r.Value)
	case fromTimestamp, fromTimestampMs:
		*v = timestamp(r.TimestampMs, family)
	case fromTimestampType:
		if *v = r.TimestampType.label(); family == column.Enums && v.Int == int64(NoTimestamp) {
			*v = value.Value{}
		}
	default:
		return w.headers(s, family)
	}
	return v
}

func textOrNull(b []byte) value.Value {
	if b == nil {
		return value.Value{}
	}
	return value.Value{Kind: value.String, Text: value.View(b)}
}

func nullIfEmpty(s string) value.Value {
	if s == "" {
		return value.Value{}
	}
	return value.Value{Kind: value.String, Text: s}
}

func timestamp(ms int64, family column.Family) (v value.Value) {
	switch {
	case ms < 0:
	case family == column.Integers:
		v.Kind, v.Int = value.Int, ms
	default:
		v.Kind, v.Int, v.Nanos = value.Instant, ms/1e3, int32(ms%1e3*1e6)
	}
	return v
}

func (w *worker) headers(s source, family column.Family) *value.Value {
	arena := &w.writer.arena
	list := arena.List(value.Array)
	if family != column.Arrays {
		list.Kind = value.Map
	}
	for _, h := range w.record.Headers {
		name, member := value.View(h.Key), arena.New()
		*member = textOrNull(h.Value)
		switch {
		case s == fromHeaderNames:
			member.Kind, member.Text = value.String, name
		case s == fromHeaders && family == column.Arrays:
			pair := arena.List(value.Array)
			pair.Add(arena.Text(value.String, name))
			pair.Add(member)
			member = pair.Value
		}
		member.Key = name
		list.Add(member)
	}
	return list.Value
}
