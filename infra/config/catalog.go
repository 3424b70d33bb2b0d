package config

import (
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// Prefix starts the name of every variable.
	Prefix = "SLUICE_"
	// FileSuffix ends the name under which a secret is read from a file.
	FileSuffix = "_FILE"

	// brokers is needed, but has no such tag, as clientProperties may stand in for it.
	brokers, clientProperties = "KAFKA_BROKERS", "KAFKA_CLIENT_PROPERTIES"
)

// Setting describes one setting, or one family of them.
type Setting struct {
	// Name has no SLUICE_. A family's is what its members start with, such as RDKAFKA_.
	Name    string
	Section string
	Default string
	Desc    string
	OneOf   []string
	// Needed says that loading cannot do without it.
	Needed bool
	Secret bool
	Family bool
	// Process says that it holds for a whole process, not for one of its pipelines.
	Process bool

	bytes bool
	// verbatim says that white space may be the value.
	verbatim bool
	typ      reflect.Type
	index    []int
}

// Flag spells a name as a flag, without its dashes.
func Flag(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// Name spells a flag, or a key of a definition, as a name.
func Name(flag string) string { return strings.ReplaceAll(strings.ToUpper(flag), "-", "_") }

// Catalog is every setting, in the order of the reference page.
type Catalog []Setting

// NewCatalog reads the tags of Settings.
func NewCatalog() Catalog {
	var c Catalog
	for section := range reflect.TypeFor[Settings]().Fields() {
		if title := section.Tag.Get("section"); title != "" {
			c = c.with(Setting{Section: title, Process: section.Tag.Get("scope") == "process", typ: section.Type, index: section.Index})
		}
	}
	return c
}

// with adds the fields of a struct, and of the structs in it.
func (c Catalog) with(parent Setting) Catalog {
	for field := range parent.typ.Fields() {
		s, tag := parent, field.Tag
		s.typ, s.index = field.Type, slices.Concat(parent.index, field.Index)
		s.Name, s.Family = tag.Get("envconfig"), tag.Get("prefix") != ""
		if s.Family {
			s.Name = tag.Get("prefix")
		}
		if s.Name == "" {
			if field.Type.Kind() == reflect.Struct && (field.IsExported() || field.Anonymous) {
				c = c.with(s)
			}
			continue
		}
		s.Default, s.Desc, s.OneOf = tag.Get("default"), tag.Get("desc"), SplitList(tag.Get("oneof"))
		s.Needed, s.Secret, s.bytes = tag.Get("needed") == "true" || s.Name == brokers, tag.Get("secret") == "true", tag.Get("unit") == "bytes"
		s.verbatim = tag.Get("verbatim") == "true"
		c = append(c, s)
	}
	return c
}

// Find returns the setting that a name sets: by itself, as a _FILE form, or as
// a member of a family, which it then returns under the member's name.
func (c Catalog) Find(name string) (Setting, bool) {
	base, isFile := strings.CutSuffix(name, FileSuffix)
	for _, s := range c {
		if !s.Family && (s.Name == name || s.Secret && s.Name == base) {
			return s, true
		}
	}
	for _, s := range c {
		if s.Family && len(name) > len(s.Name) && strings.HasPrefix(name, s.Name) {
			s.Name, s.Secret = name, s.Secret || soundsSecret(base)
			if s.Secret && isFile {
				s.Name = base
			}
			return s, true
		}
	}
	return Setting{}, false
}

// soundsSecret judges the members of a family, which have no tags of their own.
func soundsSecret(name string) bool {
	return slices.ContainsFunc([]string{"PASSWORD", "SECRET", "PASSPHRASE", "KEY_PEM"}, func(end string) bool {
		return strings.HasSuffix(Name(name), end)
	})
}

// Names lists every name that can be set, with the _FILE forms and without families.
func (c Catalog) Names() []string {
	var names []string
	for _, s := range c {
		if !s.Family {
			names = append(names, s.Name)
		}
		if !s.Family && s.Secret {
			names = append(names, s.Name+FileSuffix)
		}
	}
	return names
}

// Nearest returns the known name that an unknown one was most likely meant to be.
func (c Catalog) Nearest(name string) string { return Nearest(name, c.Names()) }

// Nearest returns the one of some names that is most like another.
func Nearest(name string, among []string) string {
	name = Name(name)
	letters := func(text string) []byte { return slices.Sorted(slices.Values([]byte(text))) }
	// A name that lacks its first word, like BROKERS, or has its letters mixed up,
	// is as near as one slip of the finger.
	distance := func(known string) int {
		if strings.HasSuffix(known, "_"+name) || slices.Equal(letters(known), letters(name)) {
			return 1
		}
		return levenshtein.ComputeDistance(name, known)
	}
	return slices.MinFunc(among, func(a, b string) int { return distance(a) - distance(b) })
}
