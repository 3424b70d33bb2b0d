package config

import (
	"io"
	"reflect"
	"slices"
	"strings"
	"text/template"

	"github.com/agnivade/levenshtein"
	"github.com/kelseyhightower/envconfig"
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
	// field is its place in the Settings from which the catalog was made.
	field reflect.Value
	// prefix is the name of its family, also for a member.
	prefix string
}

// Flag spells a name as a flag, without its dashes.
func Flag(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// Name spells a flag, or a key of a definition, as a name.
func Name(flag string) string { return strings.ReplaceAll(strings.ToUpper(flag), "-", "_") }

// Catalog is every setting, in the order of the reference page.
type Catalog []Setting

// NewCatalog reads the tags of Settings.
func NewCatalog() Catalog { return catalogOf(&Settings{}) }

// catalogOf has envconfig find the settings of each section, with their tags and
// fields. Its Process cannot fill them: it reads no flag or definition, stops at
// the first wrong value, and takes a bare TABLE that was meant for another program.
func catalogOf(settings *Settings) Catalog {
	var c Catalog
	for section, value := range reflect.ValueOf(settings).Elem().Fields() {
		title := section.Tag.Get("section")
		if title == "" {
			continue
		}
		add := func(tag reflect.StructTag, field reflect.Value) string {
			s := declared(tag, field)
			s.Section, s.Process = title, section.Tag.Get("scope") == "process"
			if s.Name != "" {
				c = append(c, s)
			}
			return ""
		}
		each := template.Must(template.New(title).Funcs(template.FuncMap{"add": add}).Parse("{{range .}}{{add .Tags .Field}}{{end}}"))
		err := envconfig.Usaget("", value.Addr().Interface(), io.Discard, each)
		if err != nil {
			panic(err) // Only a section that is no struct can fail.
		}
	}
	return c
}

// declared reads a field's tags. A field that is no setting gets no name.
func declared(tag reflect.StructTag, field reflect.Value) Setting {
	prefix := tag.Get("prefix")
	name := tag.Get("envconfig") + prefix
	return Setting{
		Name: name, Default: tag.Get("default"), Desc: tag.Get("desc"), OneOf: SplitList(tag.Get("oneof")),
		Needed: tag.Get("needed") == "true" || name == brokers, Secret: tag.Get("secret") == "true", Family: prefix != "",
		bytes: tag.Get("unit") == "bytes", verbatim: tag.Get("verbatim") == "true", typ: field.Type(), field: field, prefix: prefix,
	}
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
