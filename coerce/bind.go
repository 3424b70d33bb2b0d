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
		w.bindField(k, m)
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
	case len(n.slots) == 0 && (n.arrays || v.Kind == value.Broken || strings.HasPrefix(v.Text, "{")):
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

// bindElements follows an index into an array, and a name into each of its elements.
func (w *worker) bindElements(n *node, v *value.Value, r rank) {
	named, quiet := false, w.quiet
	// Whatever is left over is reported once, as the array.
	w.quiet = true
	for _, c := range n.children {
		if !c.indexed {
			named = true
			gathered := w.gather(n, c, v)
			w.noteHollow(c.node, gathered)
			w.bind(c.node, gathered, r)
		} else if m := element(v, c.index); m != nil {
			w.bind(c.node, m, r)
		}
	}
	w.quiet, w.matched = quiet, true
	if named && !quiet && w.noteStrangers(n, v) {
		w.keepUnknown("", n.name(), v)
	}
}

func element(array *value.Value, index int) *value.Value {
	if index < 0 {
		index += array.Len()
	}
	if index < 0 {
		return nil
	}
	m := array.First
	for ; m != nil && index > 0; index-- {
		m = m.Next
	}
	return m
}

// gather returns an array of what each element has for one child of n.
func (w *worker) gather(n *node, c child, array *value.Value) *value.Value {
	arena := &w.writer.arena
	list := arena.List(value.Array)
	for e := array.First; e != nil && !arena.Full(); e = e.Next {
		switch in := w.opened(e); {
		case in.IsObject():
			list.Add(w.pick(n, c, in))
		case in.Kind == value.Array:
			list.Add(w.gather(n, c, in))
		case in.Kind == value.Null || in.Kind == value.Broken:
			list.Add(arena.Copy(in))
		default:
			list.Add(arena.Text(value.Broken, value.Describe(in)+", which is no object, in "+value.Quote(n.name())+","))
		}
	}
	return list.Value
}

// pick returns a copy of an object's member for one child of n. Members whose
// names go on past the child, as "a.b" does past a, make an object.
func (w *worker) pick(n *node, c child, object *value.Value) *value.Value {
	arena := &w.writer.arena
	var found *value.Value
	var best rank
	var deeper value.List
	for m := object.First; m != nil; m = m.Next {
		switch next, r := n.find(m.Key); {
		case next == c.node && (found == nil || r < best):
			found, best = m, r
		case next == c.node && r == best && !value.Equal(found, m):
			return arena.Text(value.Broken, "an element with two different values for "+value.Quote(m.Key))
		case next != nil && next != c.node && strings.HasPrefix(next.path, c.path):
			if deeper.Value == nil {
				deeper = arena.List(value.Object)
			}
			member := arena.Copy(m)
			member.Key = next.name()[len(c.path):]
			deeper.Add(member)
		}
	}
	switch {
	case deeper.Value != nil && (found == nil || found.IsObject()):
		if found != nil {
			for m := found.First; m != nil; m = m.Next {
				deeper.Add(arena.Copy(m))
			}
		}
		return deeper.Value
	case found == nil:
		absent := arena.New()
		absent.Hint = value.Absent
		return absent
	default:
		return arena.Copy(found)
	}
}

// noteStrangers notes the members of v, at any depth, that are for no column. It
// says whether there are any.
func (w *worker) noteStrangers(n *node, v *value.Value) (found bool) {
	if len(n.slots) > 0 || n.ignored {
		return false
	}
	for m := v.First; m != nil; m = m.Next {
		next := n
		if v.IsObject() {
			next, _ = n.find(m.Key)
		}
		if next == nil && w.routes != nil {
			next = w.routes.reaching(n.path, m.Key)
		}
		if next == nil {
			w.noteStray(n.path, m.Key)
		}
		found = next == nil || w.noteStrangers(next, m) || found
	}
	return found
}

// offer gives a slot a field, which it keeps unless it has a better one.
func (w *worker) offer(s *slot, v *value.Value, r rank) {
	switch {
	case s.seen != w.serial:
		s.seen, s.value, s.rank, s.twice = w.serial, v, r, false
		w.waiting, w.found, w.matched = append(w.waiting, s.index), w.found+1, true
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
