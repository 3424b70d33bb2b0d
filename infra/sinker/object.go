package sinker

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// object is a part of the configuration. Its keys match in any case, as they do for
// clickhouse_sinker, and each is taken once, so that what is left can be listed.
type object struct {
	path   string
	fields map[string]any
	notes  *notes
}

func (o object) at(key string) string { return strings.TrimPrefix(o.path+"."+key, ".") }

func (o object) note(key, format string, args ...any) {
	*o.notes = append(*o.notes, Note{o.at(key), fmt.Sprintf(format, args...)})
}

// take returns a field's value, or nil.
func (o object) take(key string) any {
	var value any
	for _, name := range slices.Sorted(maps.Keys(o.fields)) {
		if strings.EqualFold(name, key) {
			value = o.fields[name]
			delete(o.fields, name)
		}
	}
	return value
}

// as gives a value as a T. One of another kind is noted, and never quoted.
func as[T any](o object, key string, value any) T {
	typed, ok := value.(T)
	if !ok && value != nil {
		o.note(key, "It has the wrong kind of value, and was left out.")
	}
	return typed
}

func (o object) flag(key string) bool      { return as[bool](o, key, o.take(key)) }
func (o object) number(key string) float64 { return as[float64](o, key, o.take(key)) }
func (o object) list(key string) []any     { return as[[]any](o, key, o.take(key)) }

// text takes a number too, since Hjson needs no quotes.
func (o object) text(key string) string { return o.spell(key, o.take(key)) }

func (o object) spell(key string, value any) string {
	if n, ok := value.(float64); ok {
		return spellNumber(n)
	}
	return as[string](o, key, value)
}

func spellNumber(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func (o object) texts(key string) []string { return o.spellAll(key, o.list(key)) }

func (o object) spellAll(key string, values []any) []string {
	var texts []string
	for _, value := range values {
		texts = append(texts, o.spell(key, value))
	}
	return texts
}

func (o object) child(key string) object { return o.wrap(key, o.take(key)) }

func (o object) children(key string) []object {
	var children []object
	for i, value := range o.list(key) {
		children = append(children, o.wrap(fmt.Sprintf("%s[%d]", key, i), value))
	}
	return children
}

func (o object) wrap(key string, value any) object {
	return object{o.at(key), as[map[string]any](o, key, value), o.notes}
}

// ignore takes fields that have no bearing on what is loaded.
func (o object) ignore(keys ...string) {
	for _, key := range keys {
		o.take(key)
	}
}

// drop notes a field that is set, with the reason why it has no counterpart.
func (o object) drop(key, why string) {
	if !isZero(o.take(key)) {
		o.note(key, "%s", why)
	}
}

// finish notes the fields that nothing took.
func (o object) finish() {
	for _, key := range slices.Sorted(maps.Keys(o.fields)) {
		o.drop(key, "It has no counterpart, and was left out.")
	}
}

func isZero(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(v)), func(field any) bool { return !isZero(field) })
	case []any:
		return len(v) == 0
	default:
		return value == nil || value == false || value == "" || value == 0.0
	}
}
