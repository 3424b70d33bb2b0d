package route

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/value"
)

// convert returns the route that makes a whole value what a column's type takes.
func (f *Finder) convert(t *declared.Type, to *column.Type) *Route {
	same := &Route{Paths: []string{""}}
	var r *Route
	switch has := len(to.Parts) > 0; {
	case len(t.Branches) > 1:
		r = f.anyBranch(t, "", to)
	case has && to.Family == column.Tuples && t.Kind == declared.Record:
		r = f.tuple(t, to)
	case has && to.Family == column.Tuples && t.Parts != nil && t.Kind != declared.Map:
		r = f.tuple(t.Parts, to).whole().after(parts(t))
	case has && to.Family == column.Arrays && t.Kind == declared.Array:
		r = f.Find(t.Items, "", &to.Parts[0]).each()
	case has && to.Family == column.Arrays && t.Kind == declared.Map && t.Parts != nil && to.Parts[0].Family == column.Tuples:
		r = f.tuple(t.Parts, &to.Parts[0]).each().whole().after(entries)
	case has && to.Family == column.Maps && t.Kind == declared.Map:
		r = f.Find(t.Items, "", &to.Parts[1]).each().whole()
	case t.Kind == declared.Enum && !t.Protobuf:
		same.Positional = t.Name != "" && to.Family >= column.Integers && to.Family <= column.Floats
	case t.Kind == declared.Enum && to.Family == column.Enums:
		r = enum(t, to)
	case t.Kind == declared.Bytes && t.Protobuf && to.Family < column.Strings:
		r = same.after(bytesAsText)
	}
	if r != nil && r.Special {
		return r
	}
	same.Positional = same.Positional || (r != nil && r.Positional)
	return same
}

// tuple fills each element by its name, or for Protobuf, where they have none, by its
// position. It is nil if no element is filled.
func (f *Finder) tuple(t *declared.Type, to *column.Type) *Route {
	names, kind := to.Names, value.Object
	if names == nil && t.Protobuf && len(to.Parts) == len(t.Fields) {
		for _, field := range t.Fields {
			names, kind = append(names, field.Name), value.Array
		}
	}
	all, routes := &Route{Special: kind == value.Array}, make([]*Route, len(names))
	for i, name := range names {
		routes[i] = f.Find(t, name, &to.Parts[i])
		if routes[i] != nil {
			all.join(routes[i])
			// The column itself follows no path.
			all.Special = all.Special || (t.Protobuf && strings.Contains(name, "."))
		}
	}
	if all.Paths == nil {
		return nil
	}
	// The other fields go along, so that the column counts them.
	var others []string
	for _, field := range t.Fields {
		if kind == value.Object && !slices.ContainsFunc(all.Paths, func(path string) bool { return Overlap(path, field.Name) }) {
			others = append(others, field.Name)
		}
	}
	return all.with(false, func(a *value.Arena, v *value.Value) *value.Value {
		list := a.List(kind)
		for i, r := range routes {
			if r != nil {
				list.Add(named(a, names[i], r.Follow(a, v)))
			}
		}
		for m, next := v.First, 0; m != nil && next < len(others); m = m.Next {
			if m.Key == others[next] {
				list.Add(a.Copy(m))
				next++
			}
		}
		return list.Value
	})
}

// Overlap says that two paths are the same, or that one goes on from the other.
func Overlap(a, b string) bool {
	return a == "" || b == "" || strings.HasPrefix(a+".", b+".") || strings.HasPrefix(b+".", a+".")
}

// bytesAsText reads bytes as the text that they hold, unless they are as many as an
// address has. So absent ones are missing, as empty text is.
func bytesAsText(a *value.Arena, v *value.Value) *value.Value {
	if len(v.Text) == 4 || len(v.Text) == 16 {
		return v
	}
	return a.Text(value.String, v.Text)
}

// enum is nil unless some symbols are not labels of the column, and stand for others:
// the same in another case, or, if none is like any, those of their numbers.
func enum(t *declared.Type, to *column.Type) *Route {
	labels := map[int64]string{}
	for i, symbol := range t.Symbols {
		if label, ok := labelLike(to, symbol); ok {
			labels[int64(t.Numbers[i])] = label
		}
	}
	if len(labels) == 0 && !slices.ContainsFunc(t.Numbers, func(n int) bool { return to.Labels[n] == "" }) {
		for _, n := range t.Numbers {
			labels[int64(n)] = to.Labels[n]
		}
	}
	r := &Route{Paths: []string{""}}
	for i, symbol := range t.Symbols {
		label, ok := labels[int64(t.Numbers[i])]
		r.Special = r.Special || (ok && label != symbol)
	}
	return r.with(false, func(a *value.Arena, v *value.Value) *value.Value {
		if label, ok := labels[v.Int]; ok {
			return a.Text(value.Label, label)
		}
		return v
	})
}

// labelLike returns the label that is a name, or else the only one that is in another case.
func labelLike(to *column.Type, name string) (like string, ok bool) {
	found := 0
	for _, label := range to.Labels {
		if label == name {
			return label, true
		}
		if strings.EqualFold(label, name) {
			like, found = label, found+1
		}
	}
	return like, found == 1
}

// oneof gives an Enum the member of a group that is set: the label like its name, or
// else the label of its number, unless that is another's. None is the label of 0.
func oneof(t *declared.Type, to *column.Type, is func(group string) bool) *Route {
	members := slices.DeleteFunc(slices.Clone(t.Fields), func(f declared.Field) bool { return f.Oneof == "" || !is(f.Oneof) })
	isMember := func(label string) bool {
		return slices.ContainsFunc(members, func(f declared.Field) bool { return strings.EqualFold(f.Name, label) })
	}
	r, labels := &Route{Special: true}, map[string]string{}
	for _, m := range members {
		label, ok := labelLike(to, m.Name)
		if !ok {
			label, ok = to.Labels[m.Number]
			ok = ok && !isMember(label)
		}
		// The column refuses the name of a member that it has no label for.
		labels[m.Name] = m.Name
		if ok {
			labels[m.Name], r.Paths = label, []string{m.Oneof}
		}
	}
	if r.Paths == nil {
		return nil
	}
	none, hasNone := to.Labels[0]
	hasNone = hasNone && !isMember(none)
	return r.with(false, func(a *value.Arena, v *value.Value) *value.Value {
		for m := v.First; m != nil; m = m.Next {
			if label, ok := labels[m.Key]; ok && m.Kind != value.Null {
				return a.Text(value.Label, label)
			}
		}
		if hasNone {
			return a.Text(value.Label, none)
		}
		return a.New()
	})
}

// entries makes of a map the records that Protobuf writes for it.
func entries(a *value.Arena, v *value.Value) *value.Value {
	list := a.List(value.Array)
	for m := v.First; m != nil && !a.Full(); m = m.Next {
		entry := a.List(value.Object)
		entry.Add(named(a, "key", a.Text(value.String, m.Key)))
		entry.Add(named(a, "value", m))
		list.Add(entry.Value)
	}
	return list.Value
}

// parts returns the step from a well-known type's value back to its record.
func parts(t *declared.Type) step {
	var names []string
	for _, field := range t.Parts.Fields {
		names = append(names, field.Name)
	}
	return func(a *value.Arena, v *value.Value) *value.Value {
		record := a.List(value.Object)
		if len(names) == 1 {
			record.Add(named(a, names[0], v))
			return record.Value
		}
		numbers := partsOf(v, len(names))
		for i, name := range names[:min(len(names), len(numbers))] {
			part := a.New()
			part.Kind, part.Key, part.Int = value.Int, name, numbers[i]
			record.Add(part)
		}
		return record.Value
	}
}

// partsOf takes a time apart into n numbers.
func partsOf(v *value.Value, n int) (parts [4]int64) {
	const second, secondsInDay = int64(time.Second), 24 * 60 * 60
	switch seconds := v.Int / second; {
	case v.Kind == value.Instant:
		return [4]int64{v.Int, int64(v.Nanos)}
	case v.Kind == value.Clock && n == 2:
		return [4]int64{seconds, v.Int % second}
	case v.Kind == value.Clock:
		return [4]int64{seconds / 3600, seconds / 60 % 60, seconds % 60, v.Int % second}
	case v.Kind == value.Date:
		year, month, day := time.Unix(v.Int*secondsInDay, 0).UTC().Date()
		return [4]int64{int64(year), int64(month), int64(day)}
	}
	_, _ = fmt.Sscanf(v.Text, "%d-%d-%d", &parts[0], &parts[1], &parts[2]) // A partial date is spelled so.
	return parts
}
