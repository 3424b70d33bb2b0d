package coerce

import "sluice/coerce/internal/value"

// bindElements follows an index into an array, and a name into each of its elements.
func (w *worker) bindElements(n *node, v *value.Value, r rank) {
	from, quiet := len(w.gathered), w.quiet
	if n.named > 0 && !w.gather(n, v) {
		w.gathered = w.gathered[:from]
		return
	}
	// Whatever is left over is reported once, as the array.
	w.quiet = true
	for i, c := range n.children {
		if !c.indexed {
			list := w.gathered[from+i].Value
			w.noteHollow(c.node, list)
			w.bind(c.node, list, r)
		} else if m := element(v, c.index); m != nil {
			w.bind(c.node, m, r)
		}
	}
	w.gathered, w.quiet, w.matched = w.gathered[:from], quiet, true
	if n.named > 0 && !quiet && w.noteStrangers(n, v) {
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

// gather pushes on w.gathered, for each child of n, an array of what each element has
// for it. It is false if the arena has no room for those.
func (w *worker) gather(n *node, array *value.Value) bool {
	arena, from := &w.writer.arena, len(w.gathered)
	if !arena.Expect(n.named * array.Len()) {
		return false
	}
	for range n.children {
		w.gathered = append(w.gathered, arena.List(value.Array))
	}
	end := len(w.gathered)
	for e := array.First; e != nil && !arena.Full(); e = e.Next {
		in := w.opened(e)
		switch {
		case in.IsObject():
			w.sortMembers(n, in)
		case in.Kind == value.Array:
			if !w.gather(n, in) {
				return false
			}
		case in.Kind != value.Null && in.Kind != value.Broken:
			in = arena.Text(value.Broken, value.Describe(in)+", which is no object, in "+value.Quote(n.name())+",")
		}
		for i, c := range n.children {
			switch list := &w.gathered[from+i]; {
			case c.indexed:
			case in.IsObject():
				list.Add(w.pick(c, w.sorted[i]))
			case in.Kind == value.Array:
				list.Add(w.gathered[end+i].Value)
			default:
				list.Add(arena.Copy(in))
			}
		}
		w.gathered = w.gathered[:end]
	}
	return !arena.Full()
}

// lead is a member, and the node that its name leads to.
type lead struct {
	*value.Value
	to   *node
	rank rank
}

// sortMembers puts in w.sorted, for each child of n, the members that lead to it or below.
func (w *worker) sortMembers(n *node, object *value.Value) {
	for len(w.sorted) < len(n.children) {
		w.sorted = append(w.sorted, nil)
	}
	for i := range n.children {
		w.sorted[i] = w.sorted[i][:0]
	}
	for m := object.First; m != nil; m = m.Next {
		to, r := n.find(m.Key)
		for c := to; c != nil; c = c.parent {
			if c.parent == n {
				w.sorted[c.place] = append(w.sorted[c.place], lead{m, to, r})
			}
		}
	}
}

// pick returns a copy of the member that is for a child. Members whose names go on
// past the child, as "a.b" does past a, make an object.
func (w *worker) pick(c child, members []lead) *value.Value {
	arena := &w.writer.arena
	var found *value.Value
	var best rank
	var deeper value.List
	for _, m := range members {
		switch {
		case m.to == c.node && (found == nil || m.rank < best):
			found, best = m.Value, m.rank
		case m.to == c.node && m.rank == best && !value.Equal(found, m.Value):
			return arena.Text(value.Broken, "an element with two different values for "+value.Quote(m.Key))
		case m.to != c.node:
			if deeper.Value == nil {
				deeper = arena.List(value.Object)
			}
			member := arena.Copy(m.Value)
			member.Key = m.to.name()[len(c.path):]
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
