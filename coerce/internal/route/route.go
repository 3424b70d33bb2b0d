// Package route finds what a schema has for a column, where names alone do not say.
//
// It knows Avro's aliases, and the ways in which ClickHouse's own readers match fields
// to columns: a union's branch in a name, an underscore for a dot, the parts of a
// well-known type, and the like. All of that is worked out once for each schema.
package route

import (
	"cmp"
	"slices"
	"strings"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/value"
)

// Route leads from a value of some declared type to what a column takes.
type Route struct {
	// Special says that plain matching by names would not give the same.
	Special bool
	// Paths are the fields that it ends at, with dots between their steps.
	Paths []string
	// Positional says that it stores an Avro enum's position, and not its symbol.
	Positional bool
	// follow is never given a null. It is nil for a route that gives what it gets.
	follow step
}

type step func(*value.Arena, *value.Value) *value.Value

// Follow returns what the column takes of v, which may be nil. It does not change v.
func (r *Route) Follow(a *value.Arena, v *value.Value) *value.Value {
	switch {
	case v == nil:
		return a.New()
	case r.follow == nil || v.Kind == value.Null:
		return v
	}
	return r.follow(a, v)
}

// with returns a route that has another way to r's ends, or nil for no route.
func (r *Route) with(special bool, follow step) *Route {
	if r == nil {
		return nil
	}
	return &Route{r.Special || special, r.Paths, r.Positional, follow}
}

// after returns a special route that takes one step before r.
func (r *Route) after(first step) *Route {
	return r.with(true, func(a *value.Arena, v *value.Value) *value.Value { return r.Follow(a, first(a, v)) })
}

// Below returns the route that takes a record's field, and then r.
func (r *Route) Below(field string, special bool) *Route {
	out := r.with(special, func(a *value.Arena, v *value.Value) *value.Value { return r.Follow(a, v.Get(field)) })
	if out != nil {
		out.Paths = nil
		for _, path := range r.Paths {
			out.Paths = append(out.Paths, strings.TrimSuffix(field+"."+path, "."))
		}
	}
	return out
}

// each returns the route that takes r from each member of an array or a map.
func (r *Route) each() *Route {
	if r == nil || r.follow == nil {
		return r
	}
	return r.with(false, func(a *value.Arena, v *value.Value) *value.Value {
		list := a.List(v.Kind)
		for m := v.First; m != nil && !a.Full(); m = m.Next {
			list.Add(named(a, m.Key, r.Follow(a, m)))
		}
		return list.Value
	})
}

// join makes r end wherever another route does, too.
func (r *Route) join(other *Route) {
	r.Special, r.Positional = r.Special || other.Special, r.Positional || other.Positional
	r.Paths = append(r.Paths, other.Paths...)
	slices.Sort(r.Paths)
	r.Paths = slices.Compact(r.Paths)
}

func named(a *value.Arena, name string, v *value.Value) *value.Value {
	v = a.Copy(v)
	v.Key = name
	return v
}

// Finder finds routes. Its zero value is ready.
type Finder struct {
	// known keeps unions of unions from being searched once for each way into them.
	known map[search]*Route
}

type search struct {
	from *declared.Type
	name string
	to   *column.Type
}

// Find returns the route to what a name means in a type, or nil if it means nothing
// that the schema declares. The empty name means the value itself.
func (f *Finder) Find(t *declared.Type, name string, to *column.Type) *Route {
	r, ok := f.known[search{t, name, to}]
	switch {
	case ok:
		return r
	case name == "":
		r = f.convert(t, to)
	default:
		r = f.inside(t, name, to)
		if r == nil {
			r = f.branch(t, name, to)
		}
	}
	if f.known == nil {
		f.known = map[search]*Route{}
	}
	f.known[search{t, name, to}] = r
	return r
}

func (f *Finder) inside(t *declared.Type, name string, to *column.Type) *Route {
	toArray := to.Family == column.Arrays && to.Parts != nil
	switch {
	case len(t.Branches) > 1:
		return f.anyBranch(t, name, to)
	case t.Kind == declared.Record:
		return f.member(t, name, to)
	case t.Kind == declared.Array && toArray:
		if r := f.Find(t.Items, name, &to.Parts[0]); r != nil || t.Parts == nil {
			return r.each()
		}
	case t.Kind == declared.Map && toArray && t.Parts != nil:
		return f.Find(t.Parts, name, &to.Parts[0]).each().whole().after(entries)
	}
	if t.Parts == nil || t.Kind == declared.Map {
		return nil
	}
	return f.Find(t.Parts, name, to).whole().after(parts(t))
}

// whole returns r for the parts of a value that has none of its own.
func (r *Route) whole() *Route {
	if r == nil {
		return nil
	}
	return &Route{Special: r.Special, Paths: []string{""}, follow: r.follow}
}

// member tries a record's fields by their names, then in any case, and then by other names.
func (f *Finder) member(t *declared.Type, name string, to *column.Type) *Route {
	loose := func(a, b string) bool { return strings.EqualFold(strings.ReplaceAll(a, ".", "_"), b) }
	ways := []struct {
		equal      func(a, b string) bool
		separators string
		special    bool
	}{{func(a, b string) bool { return a == b }, ".", false}, {strings.EqualFold, ".", false}, {loose, "._", true}}
	if !t.Protobuf {
		ways[2].equal, ways[2].separators = strings.EqualFold, "."
	}
	for _, way := range ways {
		var best *Route
		longest := 0
		for i := range t.Fields {
			field := &t.Fields[i]
			names := []string{field.Name}
			if way.special && !t.Protobuf {
				names = field.Aliases
			}
			for _, own := range names {
				n := len(own)
				if n <= longest || n > len(name) || (n < len(name) && !strings.Contains(way.separators, name[n:n+1])) || !way.equal(name[:n], own) {
					continue
				}
				// A separator must be followed by a name.
				if r := f.Find(field.Type, name[min(n+1, len(name)):], to); r != nil && n+1 != len(name) {
					best, longest = r.Below(field.Name, way.special), n
				}
			}
		}
		if best != nil {
			return best
		}
	}
	return oneof(t, to, func(group string) bool { return loose(name, group) })
}

// branch follows a name that starts with that of a union's branch.
func (f *Finder) branch(t *declared.Type, name string, to *column.Type) *Route {
	first, rest, _ := strings.Cut(name, ".")
	routes := map[int]*Route{}
	for _, b := range t.Branches {
		if b.Name == first {
			routes[b.Number] = f.Find(b.Type, rest, to)
		}
	}
	if len(t.Branches) == 1 {
		return routes[t.Branches[0].Number].after(func(_ *value.Arena, v *value.Value) *value.Value { return v })
	}
	r := byBranch(routes)
	if r != nil {
		r.Special = true
	}
	return r
}

// anyBranch follows a name into whichever branch a value has.
func (f *Finder) anyBranch(t *declared.Type, name string, to *column.Type) *Route {
	routes := map[int]*Route{}
	for _, b := range t.Branches {
		routes[b.Number] = f.Find(b.Type, name, to)
	}
	return byBranch(routes)
}

// byBranch gives null for a value whose branch has no route.
func byBranch(routes map[int]*Route) (all *Route) {
	for _, r := range routes {
		if r != nil {
			all = cmp.Or(all, new(Route))
			all.join(r)
		}
	}
	return all.with(false, func(a *value.Arena, v *value.Value) *value.Value {
		if r := routes[int(v.Branch)]; r != nil {
			return r.Follow(a, v)
		}
		return a.New()
	})
}
