package definitions

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	json "github.com/goccy/go-json"
	"go.yaml.in/yaml/v3"
)

// MarshalJSON gives a string, or a reference as it is written.
func (v Value) MarshalJSON() ([]byte, error) {
	switch {
	case v.Env != "":
		return json.Marshal(map[string]string{"env": v.Env})
	case v.File != "":
		return json.Marshal(map[string]string{"file": v.File})
	default:
		return json.MarshalWithOption(v.Text, json.DisableHTMLEscape())
	}
}

// MarshalJSON gives the settings under their keys.
func (p Pipeline) MarshalJSON() ([]byte, error) {
	settings := map[string]Value{}
	for name, v := range p.Settings {
		settings[keyOf(name)] = v
	}
	return json.MarshalWithOption(settings, json.DisableHTMLEscape())
}

// JSON gives the document that is stored. Each pipeline has all of its settings.
func (s Set) JSON() ([]byte, error) {
	document := struct {
		Version   int                 `json:"version"`
		Pipelines map[string]Pipeline `json:"pipelines"`
	}{Version, s.Over(nil)}
	data, err := json.MarshalIndentWithOption(document, "", " ", json.DisableHTMLEscape())
	if len(data) > MaxBytes {
		return nil, errors.New("together the pipelines are larger than 4 MiB, the most that is stored. Keep some in another database")
	}
	return data, err
}

// YAML gives a document for people. What all pipelines share goes under defaults.
func (s Set) YAML() ([]byte, error) {
	var shared map[string]Value
	if len(s) > 1 {
		shared = s.Shared().Settings
	}
	pipelines := mapping()
	for _, name := range s.Names() {
		own := maps.Clone(s[name].Settings)
		maps.DeleteFunc(own, func(name string, _ Value) bool { _, ok := shared[name]; return ok })
		pipelines.Content = append(pipelines.Content, scalar(name), settingsNode(own))
	}
	document := mapping(scalar(keyVersion), scalar(strconv.Itoa(Version)))
	if len(shared) > 0 {
		document.Content = append(document.Content, scalar(keyDefaults), settingsNode(shared))
	}
	document.Content = append(document.Content, scalar(keyPipelines), pipelines)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(document), encoder.Close())
	return out.Bytes(), err
}

// Shared returns a nameless pipeline of the settings that all pipelines have alike,
// but for their topics and table.
func (s Set) Shared() Pipeline {
	if len(s) == 0 {
		return Pipeline{}
	}
	shared := maps.Clone(s[s.Names()[0]].Settings)
	for _, p := range s {
		maps.DeleteFunc(shared, func(name string, v Value) bool {
			return name == nameTopics || name == nameTable || !v.same(p.Settings[name])
		})
	}
	return Pipeline{Settings: shared}
}

func settingsNode(settings map[string]Value) *yaml.Node {
	node := mapping()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		v := settings[name]
		value := scalar(v.Text)
		if v.Env != "" {
			value = mapping(scalar("env"), scalar(v.Env))
		} else if v.File != "" {
			value = mapping(scalar("file"), scalar(v.File))
		}
		if v.isReference() {
			value.Style = yaml.FlowStyle
		}
		node.Content = append(node.Content, scalar(keyOf(name)), value)
	}
	return node
}

func mapping(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: content}
}

// scalar leaves numbers and switches bare, since they are read as they are typed.
func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if tag := node.ShortTag(); tag != "!!int" && tag != "!!bool" {
		node.Tag = "!!str"
	}
	if text == "<<" || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
