package otlp

import (
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// kind is a field's type, as far as either encoding cares.
type kind uint8

const (
	kindNone kind = iota
	kindText
	kindBytes
	kindTraceID
	kindSpanID
	kindBool
	kindInt
	kindFixed32
	kindFixed64
	kindDouble
	kindMessage
	kindList
)

func (k kind) wireType() protowire.Type {
	switch k {
	case kindBool, kindInt:
		return protowire.VarintType
	case kindFixed32:
		return protowire.Fixed32Type
	case kindFixed64, kindDouble:
		return protowire.Fixed64Type
	default:
		return protowire.BytesType
	}
}

// idSize is the length of an id, or 0 for any other kind.
func (k kind) idSize() int {
	switch k {
	case kindTraceID:
		return 16
	case kindSpanID:
		return 8
	default:
		return 0
	}
}

type field struct {
	// name is as JSON spells it, and protoName as the .proto file does.
	name, protoName string
	kind            kind
	// of is the type of a message, or of a list's items.
	of *message
	// symbols are an enum's names, by number.
	symbols []string
}

// message is one of OTLP's types. A field's index is its number.
type message struct {
	name   string
	fields []field
}

var capital = regexp.MustCompile(`[A-Z]`)

func newMessage(name string, fields []field) *message {
	for i := range fields {
		fields[i].protoName = strings.ToLower(capital.ReplaceAllString(fields[i].name, "_$0"))
	}
	return &message{name, fields}
}

func scalar(name string, k kind) field    { return field{name: name, kind: k} }
func one(name string, of *message) field  { return field{name: name, kind: kindMessage, of: of} }
func list(name string, of *message) field { return field{name: name, kind: kindList, of: of} }

func enum(name, prefix, symbols string) field {
	f := scalar(name, kindInt)
	for symbol := range strings.FieldsSeq(symbols) {
		f.symbols = append(f.symbols, prefix+symbol)
	}
	return f
}

// The numbers of AnyValue's fields, of which a value has one or none.
const (
	noValue = iota
	stringValue
	boolValue
	intValue
	doubleValue
	arrayValue
	kvlistValue
	bytesValue
)

// values returns AnyValue and the three types through which it holds itself.
func values() (anyValue, keyValue, array, kvlist *message) {
	anyValue = &message{}
	keyValue = newMessage("KeyValue", []field{1: scalar("key", kindText), 2: one("value", anyValue)})
	array = newMessage("ArrayValue", []field{1: list("values", anyValue)})
	kvlist = newMessage("KeyValueList", []field{1: list("values", keyValue)})
	*anyValue = *newMessage("AnyValue", []field{
		stringValue: scalar("stringValue", kindText), boolValue: scalar("boolValue", kindBool), intValue: scalar("intValue", kindInt),
		doubleValue: scalar("doubleValue", kindDouble), arrayValue: one("arrayValue", array), kvlistValue: one("kvlistValue", kvlist),
		bytesValue: scalar("bytesValue", kindBytes),
	})
	return anyValue, keyValue, array, kvlist
}

// request returns the type of a whole message: resources, which hold scopes, which hold items.
func request(signal, items string, item *message) *message {
	scopes := newMessage("Scope"+signal, []field{1: one("scope", scopeType), 2: list(items, item), 3: scalar("schemaUrl", kindText)})
	resources := newMessage("Resource"+signal, []field{1: one("resource", resourceType), 2: list("scope"+signal, scopes), 3: scalar("schemaUrl", kindText)})
	return newMessage("the request", []field{1: list("resource"+signal, resources)})
}

var (
	anyValueType, keyValueType, arrayType, kvlistType = values()

	attributes = list("attributes", keyValueType)
	dropped    = scalar("droppedAttributesCount", kindInt)
	traceID    = scalar("traceId", kindTraceID)
	spanID     = scalar("spanId", kindSpanID)
	traceState = scalar("traceState", kindText)
	flags      = scalar("flags", kindFixed32)

	resourceType = newMessage("Resource", []field{1: attributes, 2: dropped})
	scopeType    = newMessage("InstrumentationScope", []field{1: scalar("name", kindText), 2: scalar("version", kindText), 3: attributes, 4: dropped})

	logType = newMessage("LogRecord", []field{
		1: scalar("timeUnixNano", kindFixed64),
		2: enum("severityNumber", "SEVERITY_NUMBER_", `UNSPECIFIED TRACE TRACE2 TRACE3 TRACE4 DEBUG DEBUG2 DEBUG3 DEBUG4
			INFO INFO2 INFO3 INFO4 WARN WARN2 WARN3 WARN4 ERROR ERROR2 ERROR3 ERROR4 FATAL FATAL2 FATAL3 FATAL4`),
		3: scalar("severityText", kindText), 5: one("body", anyValueType), 6: attributes, 7: dropped, 8: flags, 9: traceID, 10: spanID,
		11: scalar("observedTimeUnixNano", kindFixed64), 12: scalar("eventName", kindText),
	})

	eventType  = newMessage("Span.Event", []field{1: scalar("timeUnixNano", kindFixed64), 2: scalar("name", kindText), 3: attributes, 4: dropped})
	linkType   = newMessage("Span.Link", []field{1: traceID, 2: spanID, 3: traceState, 4: attributes, 5: dropped, 6: flags})
	statusType = newMessage("Status", []field{2: scalar("message", kindText), 3: enum("code", "STATUS_CODE_", "UNSET OK ERROR")})
	spanType   = newMessage("Span", []field{
		1: traceID, 2: spanID, 3: traceState, 4: scalar("parentSpanId", kindSpanID), 5: scalar("name", kindText),
		6: enum("kind", "SPAN_KIND_", "UNSPECIFIED INTERNAL SERVER CLIENT PRODUCER CONSUMER"),
		7: scalar("startTimeUnixNano", kindFixed64), 8: scalar("endTimeUnixNano", kindFixed64), 9: attributes, 10: dropped,
		11: list("events", eventType), 12: scalar("droppedEventsCount", kindInt),
		13: list("links", linkType), 14: scalar("droppedLinksCount", kindInt), 15: one("status", statusType), 16: flags,
	})

	logsRequest   = request("Logs", "logRecords", logType)
	tracesRequest = request("Spans", "spans", spanType)
)
