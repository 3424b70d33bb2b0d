package definitions

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	json "github.com/goccy/go-json"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a document. A thousand pipelines of fifty settings fit in each.
const (
	// MaxBytes bounds a document as it is written, and with its aliases and named
	// sections spelled out.
	MaxBytes = 4 << 20
	// maxEntries bounds the keys and list items that aliases can multiply.
	maxEntries = 250_000
	// maxMerges bounds how deep << may refer to maps that use << themselves.
	maxMerges = 16
)

// tree reads the nodes of one YAML document, within the limits.
type tree struct {
	problems
	source  string
	entries int
}

func (t *tree) at(node *yaml.Node) place { return place{t.source, node.Line} }

var (
	yamlError  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// root returns the document's top node, or nil after a problem.
func (t *tree) root(data []byte) *yaml.Node {
	whole := place{source: t.source}
	if len(data) > MaxBytes {
		t.add(whole, "it is larger than 4 MiB, the most that definitions may be")
		return nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	for i, line := range bytes.Split(text, []byte("\n")) {
		if err != nil || !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			t.add(place{t.source, i + 1}, "this is not UTF-8 text: save the file as UTF-8")
			return nil
		}
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(asYAML(text))); len(roots) < 2; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.syntax(err, text)
			return nil
		}
		if !isEmpty(document.Content[0]) {
			roots = append(roots, document.Content[0])
		}
	}
	switch len(roots) {
	case 0:
		t.add(whole, "it is empty. Definitions start with version: %d, and list pipelines under pipelines", Version)
	case 1:
		return roots[0]
	default:
		t.add(t.at(roots[1]), "a second document starts here. Put all pipelines in one")
	}
	return nil
}

// asYAML respells, line for line, the JSON that YAML would refuse or misread:
// tabs, surrogate pairs, and control characters in strings.
func asYAML(text []byte) []byte {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) || !json.Valid(text) {
		return text
	}
	return bytes.ReplaceAll(jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
		var s string
		if json.Unmarshal(quoted, &s) != nil {
			return quoted
		}
		return strconv.AppendQuote(nil, s)
	}), []byte("\t"), []byte(" "))
}

func (t *tree) syntax(err error, text []byte) {
	at, message := place{source: t.source}, err.Error()
	if match := yamlError.FindStringSubmatch(message); match != nil {
		at.line, _ = strconv.Atoi(match[1])
		message = message[len(match[0]):]
	}
	// The parser names neither these causes nor, for some of them, the line.
	for _, suspect := range [][2]string{
		{`(?m)^ *\t`, "is indented with a tab, and YAML takes only spaces"},
		{`\x{a0}`, "has a no-break space, as text from a web page may"},
		{`(?m)^\s*/[/*]`, "is a comment that JSON and YAML do not have: YAML's start with #"},
		{"(?m)^```", "is a Markdown fence"},
		{`[\x01-\x08\x0b\x0c\x0e-\x1f\x7f]`, "has a control character"},
	} {
		if found := regexp.MustCompile(suspect[0]).FindIndex(text); found != nil {
			message += fmt.Sprintf(" (line %d %s)", 1+bytes.Count(text[:found[0]], []byte("\n")), suspect[1])
		}
	}
	t.add(at, "this is neither YAML nor JSON: %s", message)
}

// isEmpty says that nothing was written, as after "key:".
func isEmpty(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Value == "" }

func follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// spend counts entries against the limit, and says whether there is room.
func (t *tree) spend(node *yaml.Node) bool {
	if t.entries <= maxEntries && t.entries+len(node.Content) > maxEntries {
		t.add(t.at(node), "with aliases spelled out, there are more than %d entries by here. Use named sections instead", maxEntries)
	}
	t.entries += len(node.Content)
	return t.entries <= maxEntries
}

// entry is one member of a map.
type entry struct {
	key   string
	at    place
	value *yaml.Node
}

// members returns a map's entries, and then those that it merges in with <<.
func (t *tree) members(node *yaml.Node, what string) []entry { return t.merged(node, what, 0) }

func (t *tree) merged(node *yaml.Node, what string, depth int) []entry {
	switch node = follow(node); {
	case isEmpty(node):
		return nil
	case node.Kind != yaml.MappingNode:
		t.add(t.at(node), "%s must be a map, of name: value", what)
		return nil
	case depth > maxMerges:
		t.add(t.at(node), "<< is nested more than %d deep here, or refers to itself", maxMerges)
		return nil
	case !t.spend(node):
		return nil
	}
	var own, inherited []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := follow(pair[0]), follow(pair[1])
		switch {
		case key.Tag == "!!merge":
			for _, other := range t.items(value) {
				inherited = append(inherited, t.merged(other, "what << refers to", depth+1)...)
			}
		case key.Kind != yaml.ScalarNode || strings.TrimSpace(key.Value) == "":
			t.add(t.at(key), "a key in %s must be a name", what)
		case lines[key.Value] > 0:
			t.add(t.at(key), "%q is given twice in %s, here and on line %d", key.Value, what, lines[key.Value])
		default:
			own, lines[key.Value] = append(own, entry{key.Value, t.at(key), value}), key.Line
		}
	}
	for _, e := range inherited {
		if lines[e.key] == 0 {
			own, lines[e.key] = append(own, e), e.at.line
		}
	}
	return own
}

// items returns a list's members, or anything else as a list of one.
func (t *tree) items(node *yaml.Node) []*yaml.Node {
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	var items []*yaml.Node
	if t.spend(node) {
		for _, item := range node.Content {
			items = append(items, follow(item))
		}
	}
	return items
}

// text returns a scalar as it was typed, so that 010 and no are never turned into
// something else.
func (t *tree) text(node *yaml.Node, what string) string {
	switch {
	case node.Kind != yaml.ScalarNode:
		t.add(t.at(node), "%s must be a single value. If that has brackets or braces, put it in quotes", what)
	case node.Tag == "!!null" && node.Value != "":
		t.add(t.at(node), "%s is %s, which may mean no value or that text. Write \"\" for the one, and %[2]q for the other", what, node.Value)
	case !strings.HasPrefix(node.Tag, "!!") || node.Tag == "!!binary":
		t.add(t.at(node), "%s has the YAML tag %s, which means nothing here. If the value starts with !, put it in quotes", what, node.Tag)
	default:
		return node.Value
	}
	return ""
}
