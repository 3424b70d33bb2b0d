package coerce

import (
	"encoding/binary"
	"strings"

	"sluice/coerce/internal/intern"
	"sluice/coerce/internal/value"
)

// key is the name of a row's member, and where it leads.
type key struct {
	// literal is the name as JSON most often has it, with its quotes and colon.
	// Head is its first 16 bytes, and mask covers those that it has.
	head, mask intern.Sign
	literal    string
	// next followed it the last time. It is only ever a guess.
	next *key
	// slot is set if the name leads to one column and no further.
	slot *slot
	node *node
	rank rank
	name string
	// noted is past the worker's start once the name is among its strays.
	noted uint64
}

// at says that the key's literal stands at the start of text, which has slack.
func (k *key) at(text []byte) bool {
	a, b := binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[8:])
	return (a&k.mask.A^k.head.A)|(b&k.mask.B^k.head.B) == 0
}

// keys remembers the names that a worker has met.
type keys struct {
	names intern.Table
	known []*key
	// first stands before a row's first key, and passing for one that is not kept.
	first, passing key
}

// The bounds on what is remembered, for messages whose keys are data.
const (
	maxKeys     = 4096
	maxKeyBytes = 256
)

func (k *keys) start() *key { return &k.first }

// trim makes room once it is full.
func (k *keys) trim() {
	if len(k.known) >= maxKeys {
		*k = keys{}
	}
}

// key looks a name up, and guesses that it will follow previous again.
func (w *worker) key(name []byte, previous *key) *key {
	keys := &w.keys
	id, ok := keys.names.Find(name)
	switch {
	case ok:
		previous.next = keys.known[id]
	case len(keys.known) < maxKeys && len(name) <= maxKeyBytes:
		keys.names.ID(name)
		previous.next = w.newKey(name)
		keys.known = append(keys.known, previous.next)
	default:
		keys.passing.name = value.View(name)
		w.resolve(&keys.passing)
		return &keys.passing
	}
	// Two strings that are the same memory are found equal without being read.
	if declared := w.routeCache.lastType; declared != nil {
		if field := declared.Field(previous.next.name); field != nil {
			previous.next.name = field.Name
		}
	}
	return previous.next
}

func (w *worker) newKey(name []byte) *key {
	literal, whole := value.AppendQuoted(make([]byte, 0, len(name)+intern.Short), value.View(name))
	literal = append(literal, ':')
	k := &key{literal: value.View(literal), head: intern.SignOf(literal)}
	if k.name = k.literal[1 : len(literal)-2]; k.name != value.View(name) {
		k.name = string(name)
	}
	// A name that is not UTF-8 came from another format, and must match no JSON.
	if whole {
		k.mask = intern.SignOf(value.Raw(strings.Repeat("\xff", intern.Short))[:min(len(literal), intern.Short)])
	}
	w.resolve(k)
	return k
}

func (w *worker) resolve(k *key) {
	k.slot, k.noted = nil, 0
	if k.node, k.rank = w.plan.root.find(k.name); k.node != nil && len(k.node.slots) == 1 && len(k.node.children) == 0 && !k.node.exploded {
		k.slot = &w.slots[k.node.slots[0]]
	}
}
