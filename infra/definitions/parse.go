package definitions

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"sluice/infra/config"
)

// The keys of a document. A pipeline picks from a named section by the section's key.
const (
	keyVersion    = "version"
	keyDefaults   = "defaults"
	keyKafka      = "kafka"
	keyClickHouse = "clickhouse"
	keyFormats    = "formats"
	keyPipelines  = "pipelines"
)

const maxNameBytes = 200

// parser reads one document.
type parser struct {
	tree
	catalog  config.Catalog
	defaults block
	// sections holds the named blocks, by the key of their section.
	sections map[string]map[string]block
	// size counts the bytes of the pipelines, with all that they take from elsewhere.
	size int
	// copied counts the bytes that were joined from lists and maps.
	copied int
}

// block is a map of settings.
type block struct {
	settings map[string]Value
	// picks holds the entries that name blocks of a section, by its key.
	picks map[string]entry
}

// Parse reads YAML or JSON. The source's name heads each problem. Its error is a
// *handler.ConfigError around config.Problems. It checks names and forms, and
// leaves values to Set.Check.
func Parse(source string, data []byte) (Set, error) {
	p := &parser{tree: tree{source: source}, catalog: config.NewCatalog(), sections: map[string]map[string]block{}}
	root := p.root(data)
	if root == nil {
		return nil, p.err()
	}
	top := p.members(root, "the document")
	if p.err() != nil || !p.checkVersion(root, top) {
		return nil, p.err()
	}
	var pipelines *yaml.Node
	for _, e := range top {
		switch key := strings.ToLower(e.key); {
		case key == keyDefaults:
			p.defaults = p.block(e.value, keyDefaults, "")
		case key == keyKafka || key == keyClickHouse || key == keyFormats:
			p.section(key, e.value)
		case key == keyPipelines && !isEmpty(e.value):
			pipelines = e.value
		case key != keyVersion && key != keyPipelines && !strings.HasPrefix(key, "x-"):
			p.add(e.at, "%q is no section. They are version, defaults, kafka, clickhouse, formats and pipelines", e.key)
		}
	}
	if pipelines == nil {
		// A file that was cut short must not stop every pipeline.
		p.add(p.at(root), "no pipeline is defined. If that is meant, write pipelines: {}")
		return nil, p.err()
	}
	set := Set{}
	for _, e := range p.members(pipelines, keyPipelines) {
		if set[e.key] = p.pipeline(e); p.size > MaxBytes {
			p.add(e.at, "with aliases and named sections spelled out, the pipelines pass 4 MiB here. Split them among workers")
			break
		}
	}
	return set, p.err()
}

func (p *parser) checkVersion(root *yaml.Node, top []entry) bool {
	at := slices.IndexFunc(top, func(e entry) bool { return strings.EqualFold(e.key, keyVersion) })
	if at < 0 {
		p.add(p.at(root), "the format's version is missing. Add version: %d at the top (for clickhouse_sinker's configuration, run: sluice import)", Version)
		return false
	}
	text := p.text(top[at].value, keyVersion)
	switch version, _ := strconv.ParseFloat(text, 64); {
	case version > Version:
		p.add(top[at].at, "these definitions are in format %s, and this build reads formats up to %d. Upgrade sluice", text, Version)
	case version != Version:
		p.add(top[at].at, "version is %q, but must be %d", text, Version)
	}
	return p.err() == nil
}

func (p *parser) section(key string, node *yaml.Node) {
	p.sections[key] = map[string]block{}
	for _, e := range p.members(node, key) {
		b := p.block(e.value, key+"."+e.key, config.Name(key)+"_")
		for _, pick := range b.picks {
			p.add(pick.at, "only a pipeline, or defaults, can pick from %s", pick.key)
		}
		p.sections[key][e.key] = b
	}
}

// block reads settings, whose names may leave out the prefix.
func (p *parser) block(node *yaml.Node, what, prefix string) block {
	b := block{map[string]Value{}, map[string]entry{}}
	for _, e := range p.members(node, what) {
		if key := strings.ToLower(e.key); key == keyKafka || key == keyClickHouse || key == keyFormats {
			b.picks[key] = e
			continue
		}
		for _, e := range p.unfold(e, prefix) {
			name, value, ok := p.setting(e, prefix)
			if first, twice := b.settings[name]; ok && twice {
				p.add(e.at, "%s is set twice in %s, here and on line %d", keyOf(name), what, first.at.line)
			} else if ok {
				b.settings[name] = value
			}
		}
	}
	return b
}

func (p *parser) pipeline(e entry) Pipeline {
	if len(e.key) > maxNameBytes || strings.ContainsFunc(e.key, func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' || r == topicMark }) {
		p.add(e.at, "a pipeline's name has at most %d bytes, and no space, colon or control character", maxNameBytes)
	}
	own := p.block(e.value, "pipeline "+strconv.Quote(e.key), "")
	settings := map[string]Value{}
	overlay(settings, p.defaults.settings)
	for _, key := range []string{keyKafka, keyClickHouse, keyFormats} {
		for _, b := range p.picked(e, own, key) {
			overlay(settings, b.settings)
		}
	}
	overlay(settings, own.settings)
	for name, value := range settings {
		p.size += len(name) + len(value.String())
	}
	return Pipeline{Name: e.key, Settings: settings, at: e.at}
}

// picked returns the blocks that a pipeline takes from a section. A lone cluster
// or target need not be named.
func (p *parser) picked(pipeline entry, own block, key string) []block {
	section := p.sections[key]
	names := slices.Sorted(maps.Keys(section))
	pick, ok := own.picks[key]
	if !ok {
		pick, ok = p.defaults.picks[key]
	}
	switch {
	case !ok && (key == keyFormats || len(names) == 0):
		return nil
	case !ok && len(names) == 1:
		return []block{section[names[0]]}
	case !ok:
		p.add(pipeline.at, "pipeline %q must say which it uses, with %s: one of %s", pipeline.key, key, strings.Join(names, ", "))
		return nil
	case key != keyFormats && pick.value.Kind != yaml.ScalarNode || pick.value.Kind == yaml.MappingNode:
		p.add(pick.at, "%s must be a name from the section %[1]s, at the top of the file", key)
		return nil
	}
	var blocks []block
	for _, item := range p.items(pick.value) {
		name := p.text(item, key)
		b, known := section[name]
		if !known && name != "" {
			p.add(pick.at, "the section %s has no %q. It has: %s", key, name, strings.Join(names, ", "))
		}
		blocks = append(blocks, b)
	}
	return blocks
}
