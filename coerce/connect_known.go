package coerce

import (
	"strings"

	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// Connect repeats the schema in every message, where it is most of the bytes. A worker reads
// it once. That only saves time: at anything odd the message is read as a whole.

const beforeSchema, beforePayload = `{"schema":`, `,"payload":`

// maxKnownBytes bounds the schemas that are remembered, with their trees.
const maxKnownBytes = 4 << 20

type knownSchema struct {
	// head is a message's text up to its payload.
	head  string
	tree  *value.Value
	arena value.Arena
}

type knownSchemas struct {
	all  []*knownSchema
	size int
}

func (k *knownSchemas) find(text string) *knownSchema {
	for _, known := range k.all {
		if strings.HasPrefix(text, known.head) {
			return known
		}
	}
	return nil
}

// learn remembers the schema of a message that has so many values, while there is room.
func (k *knownSchemas) learn(root *value.Value, values int) {
	const valueBytes, overhead = 128, 16 << 10
	schema := root.First
	if schema == nil || schema.Kind != value.Object || !strings.HasPrefix(root.Text, beforeSchema+"{") {
		return
	}
	end := len(beforeSchema) + len(schema.Text)
	size := 3*end + valueBytes*values + overhead
	if k.size+size > maxKnownBytes || !strings.HasPrefix(root.Text[end:], beforePayload) || k.find(root.Text) != nil {
		return
	}
	known := &knownSchema{head: strings.Clone(root.Text[:end+len(beforePayload)])}
	s := scan.Scanner{Arena: &known.arena}
	s.Load(value.Raw(schema.Text), make([]byte, scan.Room(len(schema.Text))))
	known.tree = known.arena.New()
	s.Value(known.tree, 0, 1) // It has been read once.
	known.tree.Key = "schema"
	k.all, k.size = append(k.all, known), k.size+size
}

// trim makes room once most of it is taken.
func (k *knownSchemas) trim() {
	if k.size > maxKnownBytes*3/4 {
		*k = knownSchemas{}
	}
}

// knownEnvelope reads a message that is one envelope with a known schema. It gives nil for any other.
func (w *worker) knownEnvelope(text []byte) *value.Value {
	known := w.connect.known.find(value.View(text))
	if known == nil {
		return nil
	}
	s, arena := w.load(text[len(known.head):]), &w.writer.arena
	arena.Reset()
	// The limits are met just where they would be without the memory.
	arena.Charge(&known.arena)
	root, payload := arena.Text(value.Object, value.View(text)), arena.New()
	at := s.Value(payload, s.Space(0), 1)
	if at == scan.Failed || arena.Full() || s.Text[at] != '}' || s.Space(at+1) != s.End {
		return nil
	}
	root.First, root.Int, known.tree.Next, payload.Key = known.tree, 2, payload, "payload"
	return root
}
