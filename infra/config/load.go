package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sluice/handler"
)

// Values maps names, without SLUICE_, to text. Empty text counts as unset.
type Values map[string]string

// Sources are the places that settings come from. An earlier one wins.
//
// A process with many pipelines copies its Sources for each, and sets Definition.
type Sources struct {
	Flags      Values
	Variables  Values
	Definition Values
	// Fitted replaces defaults that are too large for the container.
	Fitted Values
	// Redactor, if set, is told each secret as it is read.
	Redactor *Redactor
}

// Needs lists the settings that a command cannot do without. An entry such as
// "TABLE|PIPELINE" is met by either.
type Needs []string

// ToLoad is what it takes to load a pipeline.
func ToLoad() Needs {
	var needs Needs
	for _, s := range NewCatalog() {
		if s.Needed {
			needs = append(needs, s.Name)
		}
	}
	return needs
}

// ToSteer is what it takes to find a pipeline's state.
func ToSteer() Needs { return Needs{"CLICKHOUSE_DSN", "TABLE|PIPELINE"} }

// Problem is one wrong setting.
type Problem struct {
	// Name is the setting, without SLUICE_. It is empty when no one is to blame.
	Name string
	// Message is one line, which names the variable.
	Message string
}

// Problems is every wrong setting.
type Problems []Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.Message
	}
	return strings.Join(lines, "\n")
}

func (p Problems) has(name string) bool {
	return slices.ContainsFunc(p, func(problem Problem) bool { return problem.Name == name })
}

// Load reads and checks all settings, and the files of secrets. Its error is a
// *handler.ConfigError around Problems. The settings are returned even then, with
// defaults in the place of what could not be read.
func (s Sources) Load(needs Needs) (*Settings, error) {
	settings := &Settings{}
	l := loader{Sources: s, catalog: catalogOf(settings), settings: settings}
	for _, setting := range l.catalog {
		if !setting.Family {
			l.fill(setting)
		}
	}
	l.fillFamilies()
	l.require(needs)
	settings.Format.Envelope = settings.Values.Envelope
	l.validate()
	l.settings.derive()
	l.settings.HasKafka = s.Has(brokers)
	if len(l.problems) > 0 {
		return l.settings, &handler.ConfigError{Err: l.problems}
	}
	return l.settings, nil
}

// Has says whether a setting was given, rather than left to its default.
func (s Sources) Has(name string) bool {
	return name == brokers && s.Has(clientProperties) || slices.ContainsFunc([]Values{s.Flags, s.Variables, s.Definition}, func(v Values) bool {
		return strings.Trim(v[name]+v[name+FileSuffix], ", \t\r\n") != ""
	})
}

// Meets says whether all that is needed was given.
func (s Sources) Meets(needs Needs) bool {
	return !slices.ContainsFunc(needs, func(need string) bool { return !slices.ContainsFunc(strings.Split(need, "|"), s.Has) })
}

func (s Sources) layers() []Values { return []Values{s.Flags, s.Variables, s.Definition, s.Fitted} }

// lookup returns the text that the first source gives a setting, or "".
func (s Sources) lookup(setting Setting) (string, error) {
	for _, layer := range s.layers() {
		text, path := setting.tidy(layer[setting.Name]), strings.TrimSpace(layer[setting.Name+FileSuffix])
		switch {
		case text == "" && (path == "" || !setting.Secret):
			continue
		case !setting.Secret || path == "":
			return text, nil
		case text != "":
			return "", fmt.Errorf("%[1]s and %[1]s%[2]s are both set: keep one", Prefix+setting.Name, FileSuffix)
		}
		secret, err := ReadSecret(path)
		if err != nil {
			return "", fmt.Errorf("%s%s%s: %w", Prefix, setting.Name, FileSuffix, err)
		}
		return secret, nil
	}
	return "", nil
}

type loader struct {
	Sources
	catalog  Catalog
	settings *Settings
	problems Problems
}

func (l *loader) fail(name string, err error) {
	if err != nil {
		l.problems = append(l.problems, Problem{name, err.Error()})
	}
}

func (l *loader) read(s Setting) string {
	text, err := l.lookup(s)
	l.fail(s.Name, err)
	switch {
	case l.Redactor == nil:
	case !s.Secret:
		l.Redactor.Show(text)
	case s.Kind() == "list":
		// The lists that are secret are of addresses, which errors rightly name.
		for _, address := range SplitList(text) {
			l.Redactor.hidePasswordOf(address)
		}
	case s.Name == "CLICKHOUSE_DSN":
		l.Redactor.hidePasswordOf(text)
	default:
		l.Redactor.Hide(text)
	}
	return text
}

func (l *loader) fill(s Setting) {
	if text := l.read(s); text != "" {
		err := s.set(text)
		if l.fail(s.Name, err); err == nil {
			return
		}
	}
	if s.Default != "" {
		l.fail(s.Name, s.set(s.Default))
	}
}

// fillFamilies also reports the names that set nothing.
func (l *loader) fillFamilies() {
	seen := map[string]bool{}
	for _, layer := range l.layers() {
		for _, name := range slices.Sorted(maps.Keys(layer)) {
			member, known := l.catalog.Find(name)
			if !known {
				l.fail(name, fmt.Errorf("%s is not a setting. The nearest is %s", name, l.catalog.Nearest(name)))
			}
			// Members keep their spelling, but two spellings are one member.
			same := strings.ReplaceAll(Name(member.Name), ".", "_")
			if member.Family && member.tidy(layer[name]) != "" && !seen[same] {
				seen[same] = true
				l.fillMember(member)
			}
		}
	}
}

func (l *loader) fillMember(member Setting) {
	if member.field.IsNil() {
		member.field.Set(reflect.MakeMap(member.typ))
	}
	member.field.SetMapIndex(reflect.ValueOf(strings.TrimPrefix(member.Name, member.prefix)), reflect.ValueOf(l.read(member)))
}

func (l *loader) require(needs Needs) {
	for _, need := range needs {
		names := strings.Split(need, "|")
		if l.Meets(Needs{need}) {
			continue
		}
		var flags []string
		for _, name := range names {
			flags = append(flags, "--"+Flag(name))
		}
		setting, _ := l.catalog.Find(names[0])
		l.fail(names[0], fmt.Errorf("%s%s (%s) must be set. %s", Prefix, strings.Join(names, " or "+Prefix), strings.Join(flags, ", "), setting.Desc))
	}
}

// validate runs the sections' own checks. It leaves out what they say of a
// setting that was reported already, or that this command does not need.
func (l *loader) validate() {
	earlier := l.problems
	variable := regexp.MustCompile(Prefix + `(\w+)`)
	for field, value := range reflect.ValueOf(l.settings).Elem().Fields() {
		if field.Tag.Get("section") == "" {
			continue
		}
		section, ok := reflect.TypeAssert[interface{ Validate() error }](value.Addr())
		if !ok {
			continue
		}
		for _, err := range flatten(section.Validate()) {
			var name string
			if match := variable.FindStringSubmatch(err.Error()); match != nil {
				name = match[1]
			}
			if setting, _ := l.catalog.Find(name); !earlier.has(name) && (!setting.Needed || l.Has(name)) {
				l.fail(name, err)
			}
		}
	}
}

func flatten(err error) []error {
	var joined interface{ Unwrap() []error }
	if err == nil {
		return nil
	} else if !errors.As(err, &joined) {
		return []error{err}
	}
	var errs []error
	for _, inner := range joined.Unwrap() {
		errs = append(errs, flatten(inner)...)
	}
	return errs
}
