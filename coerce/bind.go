package coerce

import (
	"strings"

	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// bindRow finds the field for each slot.
func (w *worker) bindRow(root *value.Value) {
	w.bindRoutes(root)
	n := w.plan.root
	for _, i := range n.slots {
		w.offer(&w.slots[i], root, byName)
		w.quiet = true
	}
	previous := w.keys.start()
	for m := root.First; m != nil; m = m.Next {
		k := previous.next
		if k == nil || k.name != m.Key {
			k = w.key(value.Raw(m.Key), previous)
		}
		if s := k.slot; s != nil && s.seen != w.serial {
			w.give(s, m, k.rank)
		} else {
			w.bindField(k, m)
		}
		previous = k
	}
	w.quiet = false
}

// bindField is bind for a member of the row itself.
func (w *worker) bindField(k *key, v *value.Value) {
	switch {
	case k.slot != nil:
		w.offer(k.slot, v, k.rank)
	case k.node != nil:
		w.bind(k.node, v, k.rank)
	case k.noted > w.start && w.element == nil && !w.quiet:
		w.keepUnknown("", v.Key, v)
	case w.unknown("", v.Key, v):
		k.noted = w.serial
	}
}

// bind gives a value to the slots at a node, and its parts to those below.
func (w *worker) bind(n *node, v *value.Value, r rank) {
	if n.exploded && w.seeking && w.stopsAt(n, v) {
		return
	}
	for _, i := range n.slots {
		w.offer(&w.slots[i], v, r)
	}
	if len(n.children) == 0 {
		return
	}
	// What a column holds whole is not unknown.
	quiet := w.quiet
	w.quiet = quiet || len(n.slots) > 0 || n.ignored
	w.bindParts(n, v, max(r, byPath))
	w.quiet = quiet
}

func (w *worker) bindParts(n *node, whole *value.Value, r rank) {
	v := w.opened(whole)
	switch {
	case v.IsObject():
		for m := v.First; m != nil; m = m.Next {
			if next, rank := n.find(m.Key); next != nil {
				w.bind(next, m, max(r, rank))
			} else {
				w.unknown(n.path, m.Key, m)
			}
		}
		w.matched = w.matched || v.Len() == 0
	case v.Kind == value.Array:
		w.bindElements(n, v, r)
	case v.Kind == value.Null || (v.IsText() && v.Text == ""):
		w.matched = true
	case v.Hint == value.Unchanged, len(n.slots) == 0 && (n.arrays || v.Kind == value.Broken || strings.HasPrefix(v.Text, "{")):
		// It is meant for the columns below, and does not have their shape.
		if v.Kind != value.Broken {
			v = w.writer.arena.Text(value.Broken, value.Describe(v)+", which is no object, at "+value.Quote(n.name())+",")
		}
		for _, c := range n.children {
			w.bind(c.node, v, r)
		}
	default:
		w.unknown("", n.name(), whole)
	}
}

func (n *node) has(name string) bool {
	next, _ := n.find(name)
	return next != nil
}

func (n *node) name() string { return strings.TrimSuffix(n.path, ".") }

// opened returns the array or object that some text holds, and else v.
func (w *worker) opened(v *value.Value) *value.Value {
	if (v.IsText() || v.Kind == value.Bytes) && startsContainer(v.Text) {
		if in := scan.Inside(&w.writer.arena, v); in != nil {
			return in
		}
	}
	return v
}

func startsContainer(text string) bool {
	text = strings.TrimLeft(text, " \t\r\n")
	return text != "" && (text[0] == '{' || text[0] == '[')
}

// give is offer for a slot that has no field yet.
func (w *worker) give(s *slot, v *value.Value, r rank) {
	s.seen, s.value, s.rank, s.twice = w.serial, v, r, false
	w.waiting, w.found, w.matched = append(w.waiting, s.index), w.found+1, true
}

// offer gives a slot a field, which it keeps unless it has a better one.
func (w *worker) offer(s *slot, v *value.Value, r rank) {
	switch {
	case s.seen != w.serial:
		w.give(s, v, r)
	case s.value == nil:
		w.overtaken = true
	case s.rank == byRoute:
	case r == s.rank:
		s.twice = s.twice || !value.Equal(s.value, v)
	case r < s.rank:
		w.unknown("", s.value.Key, s.value)
		s.value, s.rank, s.twice = v, r, false
	default:
		w.unknown("", v.Key, v)
	}
}

// unknown notes a field that no column takes, unless some column holds it anyway.
func (w *worker) unknown(path, name string, v *value.Value) (noted bool) {
	if w.quiet || (w.element != nil && path == "" && w.element.has(name)) || (w.routes != nil && w.routed(path, name, v)) {
		return false
	}
	w.noteStray(path, name)
	w.keepUnknown(path, name, v)
	return true
}

// keepUnknown counts such a field, and keeps it if it is wanted.
func (w *worker) keepUnknown(path, name string, v *value.Value) {
	w.context.Unknown++
	if !w.plan.collects || w.writer.arena.Full() {
		return
	}
	member := w.writer.arena.Copy(v)
	if member.Key = name; path != "" {
		member.Key = value.View(append(append(w.writer.arena.Room(len(path) + len(name))[:0], path...), name...))
	}
	w.unmatched.Add(member)
}
