// Package schema finds the schema that a message was written with.
//
// It reads the id that serializers put before a message or in a header, and keeps
// what was compiled from each schema. The schemas themselves come from a Source,
// which a decoder never calls: it says what is missing, and its caller fetches that.
package schema

import (
	"context"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"sluice/coerce"
)

// Type is a schema's language, spelled as the registry spells it.
type Type string

// The languages.
const (
	Avro     Type = "AVRO"
	Protobuf Type = "PROTOBUF"

	jsonSchema Type = "JSON"
)

// File is the text of a schema, under the name by which others refer to it.
type File struct {
	Name, Text string
}

// Schema is a schema with all that it refers to.
type Schema struct {
	Type Type
	File
	// References are ordered so that each follows those that it refers to.
	References []File
}

// Hash spells the schema's content, for a fingerprint.
func (s *Schema) Hash() string {
	digest := xxhash.New()
	for _, file := range s.References {
		_, _ = fmt.Fprintf(digest, "%q", file.Text)
	}
	_, _ = fmt.Fprintf(digest, "%q", s.Text)
	return fmt.Sprintf("%016x", digest.Sum64())
}

// Source gives the schemas that ids stand for. It is safe for concurrent use.
type Source interface {
	// Fetch returns the schema for a record that has this timestamp. An id stands
	// for the same schema for ever. A *coerce.BadMessage rejects the message; any
	// other error is no fault of the message, and fails the batch.
	Fetch(id ID, timestampMs int64) (*Schema, error)
}

// Registry is a Source that knows whose serializers wrote the messages, and that can
// use all that a record says of its schema.
type Registry interface {
	Dialect() Dialect
	// Find is as Source.Fetch.
	Find(ctx context.Context, ref Ref, timestampMs int64) (*Schema, error)
}

// Ref is a schema as a record names it.
type Ref struct {
	ID   ID
	Want Type
	// Topic is empty where the id alone names the schema.
	Topic string
	IsKey bool
}

// Subject is what Confluent's serializers register a topic's schemas under, unless
// they are told otherwise. It is empty where the topic is.
func (r Ref) Subject() string {
	switch {
	case r.Topic == "":
		return ""
	case r.IsKey:
		return r.Topic + "-key"
	}
	return r.Topic + "-value"
}

// plainSource is a Source that is no Registry.
type plainSource struct{ Source }

func (plainSource) Dialect() Dialect { return Dialect{Kind: Confluent} }

func (s plainSource) Find(_ context.Context, ref Ref, timestampMs int64) (*Schema, error) {
	return s.Fetch(ref.ID, timestampMs)
}

// Unusable rejects a message for naming no schema that it can be read with. Asking
// again must not change that.
func Unusable(format string, args ...any) error {
	return coerce.Rejectf(coerce.Malformed, format, args...)
}
