package workload

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-json"
	"google.golang.org/protobuf/encoding/protowire"

	"sluice/coerce"
)

// Binary is Main in a format that has a schema. It gives the same rows.
type Binary struct {
	// Workload has the table. Its Name is the value for SLUICE_FORMAT.
	Workload
	// Schema is the text of a file named SchemaFile, whose one type is Access.
	Schema, SchemaFile string
	// Prefix is what Confluent's serializers put before a message, for the id 1.
	Prefix []byte
	encode func(dst []byte, number protowire.Number, f field) []byte
}

// Avro has the times as timestamp-millis.
func Avro() Binary {
	b := Binary{Workload: Main(), SchemaFile: "access.avsc", Prefix: []byte{0, 0, 0, 0, 1}, encode: appendAvro}
	types := map[kind]string{
		isText: `"string"`, isTime: `{"type":"long","logicalType":"timestamp-millis"}`,
		isLong: `"long"`, isInt: `"int"`, isDouble: `"double"`, isBool: `"boolean"`,
	}
	var fields []string
	for _, c := range b.Columns {
		fields = append(fields, fmt.Sprintf(`{"name":%q,"type":%s}`, c.Name, types[kindOf(c)]))
	}
	b.Name, b.Schema = "avro", `{"type":"record","name":"Access","fields":[`+strings.Join(fields, ",")+`]}`
	return b
}

// Protobuf has the times as google.protobuf.Timestamp.
func Protobuf() Binary {
	b := Binary{Workload: Main(), SchemaFile: "access.proto", Prefix: []byte{0, 0, 0, 0, 1, 0}, encode: appendProtobuf}
	types := map[kind]string{
		isText: "string", isTime: "google.protobuf.Timestamp", isLong: "int64", isInt: "uint32", isDouble: "double", isBool: "bool",
	}
	var fields strings.Builder
	for i, c := range b.Columns {
		fmt.Fprintf(&fields, "  %s %s = %d;\n", types[kindOf(c)], c.Name, i+1)
	}
	b.Name = "protobuf"
	b.Schema = "syntax = \"proto3\";\nimport \"google/protobuf/timestamp.proto\";\nmessage Access {\n" + fields.String() + "}\n"
	return b
}

// Append appends the message of that number, without the prefix.
func (b Binary) Append(dst []byte, n int) []byte {
	var members map[string]json.RawMessage
	mustParse(b.Workload.Append(nil, n), &members)
	for i, c := range b.Columns {
		dst = b.encode(dst, protowire.Number(i+1), parseField(kindOf(c), members[c.Name]))
	}
	return dst
}

// Records is Workload.Records in this format.
func (b Binary) Records(first, end int) []coerce.Record {
	records := b.Workload.Records(first, end)
	for i := range records {
		records[i].Value = b.Append(nil, first+i)
	}
	return records
}

type kind int

const (
	isText kind = iota
	isTime
	isLong
	isInt
	isDouble
	isBool
)

func kindOf(c coerce.Column) kind {
	return map[string]kind{"DateTime64(3, 'UTC')": isTime, "Int64": isLong, "UInt16": isInt, "Float64": isDouble, "Bool": isBool}[c.Type]
}

// field is a value: its text, or else a number, a time's milliseconds or a float's bits.
type field struct {
	kind kind
	text string
	n    int64
}

func parseField(k kind, raw []byte) field {
	f := field{kind: k}
	switch k {
	case isText:
		mustParse(raw, &f.text)
	case isTime:
		var t time.Time
		mustParse(raw, &t)
		f.n = t.UnixMilli()
	case isLong, isInt:
		mustParse(raw, &f.n)
	case isDouble:
		x, _ := strconv.ParseFloat(string(raw), 64)
		f.n = int64(math.Float64bits(x))
	case isBool:
		f.n = int64(protowire.EncodeBool(string(raw) == "true"))
	}
	return f
}

// mustParse reads JSON that this package wrote.
func mustParse[T any](text []byte, into *T) {
	if err := json.Unmarshal(text, into); err != nil {
		panic(err)
	}
}

func appendAvro(dst []byte, _ protowire.Number, f field) []byte {
	switch f.kind {
	case isText:
		return append(binary.AppendVarint(dst, int64(len(f.text))), f.text...)
	case isDouble:
		return binary.LittleEndian.AppendUint64(dst, uint64(f.n))
	case isBool:
		return append(dst, byte(f.n))
	default:
		return binary.AppendVarint(dst, f.n)
	}
}

func appendProtobuf(dst []byte, number protowire.Number, f field) []byte {
	switch {
	case f.text == "" && f.n == 0:
		return dst
	case f.kind == isText:
		return protowire.AppendString(protowire.AppendTag(dst, number, protowire.BytesType), f.text)
	case f.kind == isDouble:
		return protowire.AppendFixed64(protowire.AppendTag(dst, number, protowire.Fixed64Type), uint64(f.n))
	case f.kind == isTime:
		parts := appendProtobuf(appendProtobuf(nil, 1, field{kind: isLong, n: f.n / 1e3}), 2, field{kind: isInt, n: f.n % 1e3 * 1e6})
		return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), parts)
	}
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), uint64(f.n))
}
