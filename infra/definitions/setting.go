package definitions

import (
	"net/url"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"sluice/coerce"
	"sluice/infra/config"
)

// The settings that this package must know by name.
const (
	namePipeline   = "PIPELINE"
	nameTopics     = "TOPICS"
	nameTable      = "TABLE"
	nameGroup      = "KAFKA_GROUP"
	nameBrokers    = "KAFKA_BROKERS"
	nameDSN        = "CLICKHOUSE_DSN"
	nameMaxRuntime = "MAX_RUNTIME"
)

// keyOf spells a setting's name as a definition's key.
func keyOf(name string) string { return strings.ToLower(name) }

// nameOf spells a key as a name. Dots are allowed for librdkafka's properties.
func nameOf(key string) string {
	return strings.TrimPrefix(strings.ReplaceAll(config.Name(key), ".", "_"), config.Prefix)
}

// unfold turns a family's map, such as rdkafka: {a: 1}, into an entry for each member.
func (p *parser) unfold(e entry, prefix string) []entry {
	for _, s := range p.catalog {
		name := nameOf(e.key) + "_"
		if s.Family && (s.Name == name || s.Name == prefix+name) {
			members := p.members(e.value, e.key)
			for i := range members {
				members[i].key = s.Name + members[i].key
			}
			return members
		}
	}
	return []entry{e}
}

// find returns the setting that a key sets, and whether the key is its _FILE form.
func (p *parser) find(key, prefix string) (s config.Setting, isFile, ok bool) {
	for _, name := range []string{nameOf(key), prefix + nameOf(key)} {
		if s, ok = p.catalog.Find(name); ok {
			return s, s.Name != name, true
		}
	}
	return s, false, false
}

// setting reads one entry of a block.
func (p *parser) setting(e entry, prefix string) (name string, v Value, ok bool) {
	s, isFile, known := p.find(e.key, prefix)
	before := len(p.list)
	switch {
	case !known:
		p.add(e.at, "%q is not a setting. The nearest is %s", e.key, keyOf(p.catalog.Nearest(e.key)))
	case !variableName.MatchString(s.Name):
		p.add(e.at, "%q is not a setting: a name has only letters, digits, dots and underscores", e.key)
	case s.Name == namePipeline:
		p.add(e.at, "a pipeline's name is its key under pipelines")
	case s.Process || s.Name == nameMaxRuntime:
		p.add(e.at, "%s holds for a whole process. Set it as the variable %s%s", e.key, config.Prefix, s.Name)
	case isFile:
		v.File = p.text(e.value, e.key)
	case s.Secret:
		v = p.secret(e, s)
	case s.IsByColumn() && e.value.Kind == yaml.MappingNode:
		v.Text = p.byColumn(e)
	case s.Kind() == "list":
		v.Text = p.joined(e)
	default:
		v.Text = p.plain(e)
	}
	v.at = e.at
	return s.Name, v, known && len(p.list) == before
}

func (p *parser) plain(e entry) string {
	if node := e.value; node.Kind == yaml.MappingNode && len(node.Content) == 2 {
		switch key := node.Content[0].Value; {
		case isEmpty(node.Content[1]) && node.Style == yaml.FlowStyle:
			// To YAML, a bare {topic} is a map.
			return "{" + key + "}"
		case key == "env" || key == "file":
			p.add(e.at, "%s is no secret, so it takes a value and not a reference", e.key)
			return ""
		}
	}
	return p.text(e.value, e.key)
}

// byColumn gives a map of columns as its variable would hold it.
func (p *parser) byColumn(e entry) string {
	values := coerce.ByColumn{}
	for _, member := range p.members(e.value, e.key) {
		values[member.key] = p.text(member.value, e.key+"."+member.key)
		if !p.fits(e, len(member.key)+len(values[member.key])) {
			return ""
		}
	}
	return values.String()
}

// fits counts text that is copied, which aliases can make far more than the file has.
func (p *parser) fits(e entry, size int) bool {
	if p.copied <= MaxBytes && p.copied+size > MaxBytes {
		p.add(e.at, "with aliases spelled out, the lists and maps pass 4 MiB at %s", e.key)
	}
	p.copied += size
	return p.copied <= MaxBytes
}

var braces = regexp.MustCompile(`\{[^{}]*\}`)

// joined gives a list as its variable would hold it.
func (p *parser) joined(e entry) string {
	if e.value.Kind != yaml.SequenceNode {
		return p.plain(e)
	}
	var items []string
	for _, node := range p.items(e.value) {
		item := p.text(node, "an item of "+e.key)
		if !p.fits(e, len(item)) {
			return ""
		}
		if strings.Contains(braces.ReplaceAllString(item, ""), ",") {
			p.add(p.at(node), "an item of %s holds a comma, which would make two of it", e.key)
		}
		items = append(items, item)
	}
	return strings.Join(items, ",")
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// secret reads a reference. Its problems never quote what was written.
func (p *parser) secret(e entry, s config.Setting) Value {
	if node := e.value; node.Kind == yaml.ScalarNode && (node.Value == "" || IsPublic(s.Name, node.Value)) {
		return Value{Text: node.Value}
	}
	if e.value.Kind == yaml.MappingNode {
		if members := p.members(e.value, e.key); len(members) == 1 && members[0].value.Kind == yaml.ScalarNode {
			switch key, text := members[0].key, members[0].value.Value; {
			case key == "env" && variableName.MatchString(text):
				return Value{Env: text}
			case key == "file" && text != "":
				return Value{File: text}
			}
		}
	}
	p.add(e.at, "%s is a secret, so it takes a reference and never a value: {env: VARIABLE} or {file: /path}. "+
		"Only an address with no password in it may be written out", e.key)
	return Value{}
}

// IsPublic says that the value of a secret setting may be written out: it is an
// address that holds no password.
func IsPublic(name, value string) bool {
	if !strings.HasSuffix(name, "_DSN") && !strings.HasSuffix(name, "_URL") {
		return false
	}
	_, rest, isURL := strings.Cut(value, "://")
	// The last @ counts, since a password that was not escaped may hold anything.
	user := rest[:strings.LastIndexByte(rest, '@')+1]
	_, query, _ := strings.Cut(rest, "?")
	query, err := url.QueryUnescape(query)
	return isURL && err == nil && !strings.Contains(user, ":") && !secretOption.MatchString(query)
}

var secretOption = regexp.MustCompile(`(?i)password|secret|token|@`)
