package coerce

import (
	"strings"
	"weak"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/route"
	"sluice/coerce/internal/value"
)

// routes are the ways from the rows of one type to the columns that names alone do
// not lead to. Most types have none.
type routes struct {
	slots []int
	ways  []*route.Route
	// conditions has those of Options.Match on the row, and array that of Options.Explode.
	conditions map[int]*route.Route
	array      *route.Route
	// taken leads to the fields that they end at, which are ignored.
	taken node
}

// routeCache keeps a worker's routes. It does not keep their types alive, since any
// message may bring a new one.
type routeCache struct {
	all map[routeKey]*routes
	// last was used for lastType, in the array at lastAt.
	lastType *declared.Type
	lastAt   *node
	last     *routes
}

type routeKey struct {
	row weak.Pointer[declared.Type]
	at  *node
}

// find returns the route to each column that the row's fields fill. At is nil unless
// the row is an element of the exploded array there.
func (p *plan) find(row *declared.Type, at *node) map[int]*route.Route {
	var finder route.Finder
	found := map[int]*route.Route{}
	p.root.walk(func(n *node) {
		name := n.name()
		if at != nil {
			name = strings.TrimPrefix(name, at.path)
		}
		for _, i := range n.slots {
			found[i] = finder.Find(row, name, &p.slots[i].Type)
		}
	})
	return found
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, c := range n.children {
		c.walk(visit)
	}
}

// of returns nil for a type that needs no routes.
func (c *routeCache) of(p *plan, row *declared.Type, at *node) *routes {
	if row == c.lastType && at == c.lastAt {
		return c.last
	}
	key := routeKey{weak.Make(row), at}
	r, known := c.all[key]
	if !known && row != nil {
		const most = 1000
		if c.all == nil || len(c.all) >= most {
			c.all = map[routeKey]*routes{}
		}
		r = newRoutes(p, row, at)
		c.all[key] = r
	}
	c.lastType, c.lastAt, c.last = row, at, r
	return r
}

func newRoutes(p *plan, row *declared.Type, at *node) *routes {
	r, found := &routes{conditions: map[int]*route.Route{}}, p.find(row, at)
	var ends []string
	for _, i := range p.bound {
		if way := found[i]; way != nil && way.Special {
			r.slots, r.ways, ends = append(r.slots, i), append(r.ways, way), append(ends, way.Paths...)
		}
	}
	var finder route.Finder
	texts := column.Type{Family: column.Arrays, Parts: []column.Type{{Family: column.Strings}}}
	for i, c := range p.conditions[onRow] {
		if way := finder.Find(row, c.path, &texts); way != nil && way.Special {
			r.conditions[i] = way
		}
	}
	if p.explode != nil && at == nil {
		if way := finder.Find(row, p.explode.name(), &texts.Parts[0]); way != nil && way.Special {
			r.array, ends = way, append(ends, way.Paths...)
		}
	}
	if len(ends)+len(r.slots)+len(r.conditions) == 0 {
		return nil
	}
	for _, path := range ends {
		r.taken.reach(strings.Split(path, "."), false).ignored = true
	}
	return r
}

// rowType is the type of the rows in messages of a type. Either may be nil.
func (p *plan) rowType(message *declared.Type) *declared.Type {
	if p.codec.options.Envelope == DebeziumEnvelope {
		return message.Member("after")
	}
	return message
}

// elementType is the type of the elements of the array at a node, or nil.
func elementType(t *declared.Type, at *node) *declared.Type {
	for step := range strings.SplitSeq(at.name(), ".") {
		t = t.Member(step)
		if t != nil && t.Kind == declared.Array {
			t = t.Items
		}
	}
	return t
}

// routesAt returns those of the row in hand, or of its element in the exploded array at a node.
func (w *worker) routesAt(at *node) *routes {
	row := w.plan.rowType(w.writer.declared)
	switch {
	case w.tombstone:
		row = w.recordKey.writer.declared
	case at != nil && row != nil:
		row = elementType(row, at)
	}
	return w.routeCache.of(w.plan, row, at)
}

// bindRoutes comes before the names of a row are matched, and overrules them.
func (w *worker) bindRoutes(root *value.Value) {
	w.routes = w.routesAt(w.element)
	if w.routes == nil {
		return
	}
	if w.routes.array != nil && w.seeking {
		w.stopsAt(w.plan.explode, w.routes.array.Follow(&w.writer.arena, root))
	}
	for n, i := range w.routes.slots {
		w.offer(&w.slots[i], w.routes.ways[n].Follow(&w.writer.arena, root), byRoute)
	}
}

// reaching returns the node of a field that some route leads to or into, or nil.
func (r *routes) reaching(path, name string) *node {
	n := &r.taken
	for step := range strings.SplitSeq(path, ".") {
		if n != nil && !n.ignored && step != "" {
			n, _ = n.find(step)
		}
	}
	if n != nil && !n.ignored {
		n, _ = n.find(name)
	}
	return n
}

// routed says that a route reaches a field that no name has matched. What is left of
// that field has then been noted as unknown.
func (w *worker) routed(path, name string, v *value.Value) bool {
	n := w.routes.reaching(path, name)
	switch {
	case n == nil || n.ignored:
	case v.IsObject():
		for m := v.First; m != nil; m = m.Next {
			w.unknown(n.path, m.Key, m)
		}
	case w.noteStrangers(n, v):
		w.keepUnknown(path, name, v)
	}
	return n != nil
}
