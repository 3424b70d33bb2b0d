package coerce

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// ByColumn is a setting that has a value for each of some columns.
//
// As text it is name=value,name=value. A name or a value that holds a comma or an
// equals sign goes in single quotes, in which a quote is doubled. A value without
// a name is for AllColumns. A JSON object of strings is taken too.
type ByColumn map[string]string

// AllColumns is the name under which a value holds for every column without its own.
const AllColumns = "*"

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *ByColumn) UnmarshalText(text []byte) error {
	rest := strings.TrimSpace(string(text))
	*b = nil
	switch {
	case rest == "":
		return nil
	case rest[0] == '{':
		return b.fromJSON(rest)
	case !strings.Contains(rest, "=") && rest[0] != '\'':
		*b = ByColumn{AllColumns: rest}
		return nil
	}
	out := ByColumn{}
	for rest != "" {
		name := AllColumns
		word, after, ok := cutWord(rest, "=,")
		if rest = after; ok && strings.HasPrefix(rest, "=") {
			name = word
			word, rest, ok = cutWord(rest[1:], ",")
		}
		if _, twice := out[name]; !ok || twice || name == "" {
			return fmt.Errorf("%q must be name=value,name=value, with each name once and any value that holds a comma in single quotes", text)
		}
		out[name], rest = word, strings.TrimPrefix(rest, ",")
	}
	*b = out
	return nil
}

// fromJSON walks the members, since a map would hide a repeated name, and take null as "".
func (b *ByColumn) fromJSON(text string) error {
	object := scan.Parse(&value.Arena{}, text)
	if object == nil {
		return fmt.Errorf("%q is not valid JSON. If it is a name or a value that begins with a brace, put it in single quotes", text)
	}
	out := ByColumn{}
	for member := object.First; member != nil; member = member.Next {
		if _, twice := out[member.Key]; twice || member.Key == "" || member.Kind != value.String {
			return fmt.Errorf("%q must be a JSON object of strings, with each column's name once", text)
		}
		out[member.Key] = member.Text
	}
	*b = out
	return nil
}

// cutWord reads up to one of the stops, or through quotes and then to a stop.
func cutWord(s, stops string) (word, rest string, ok bool) {
	if s = strings.TrimSpace(s); !strings.HasPrefix(s, "'") {
		end := strings.IndexAny(s+stops, stops)
		return strings.TrimSpace(s[:end]), s[end:], true
	}
	for rest = s; ; word += "'" {
		var part string
		if part, rest, ok = strings.Cut(rest[1:], "'"); !ok {
			return "", "", false
		}
		if word += part; !strings.HasPrefix(rest, "'") {
			rest = strings.TrimSpace(rest)
			return word, rest, strings.IndexAny(rest+stops, stops) == 0
		}
	}
}

// MarshalText implements encoding.TextMarshaler.
func (b ByColumn) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// String is the text that UnmarshalText reads back, in the order of the names.
func (b ByColumn) String() string {
	quote := func(word string) string {
		if strings.ContainsAny(word, ",='{") || word != strings.TrimSpace(word) {
			return "'" + strings.ReplaceAll(word, "'", "''") + "'"
		}
		return word
	}
	var pairs []string
	for _, name := range b.columns() {
		pairs = append(pairs, quote(name)+"="+quote(b[name]))
	}
	return strings.Join(pairs, ",")
}

func (b ByColumn) columns() []string { return slices.Sorted(maps.Keys(b)) }

func (b ByColumn) of(column string) string {
	if own, ok := b[column]; ok {
		return own
	}
	return b[AllColumns]
}

func (b ByColumn) check(setting string, check func(string) error) (errs []error) {
	for _, name := range b.columns() {
		if err := check(b[name]); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", setting, err))
		}
	}
	return errs
}
