package definitions

import (
	"maps"
	"regexp"
	"strconv"
	"strings"
)

// topicMark joins a definition's name and a topic into a pipeline's name. Neither can hold it.
const topicMark = ':'

// placeholder stands for the topic, or for a group in the pattern that it matched.
var placeholder = regexp.MustCompile(`\{(topic|[1-9])\}`)

// PerTopic says that the definition stands for one pipeline for each of its topics.
func (p Pipeline) PerTopic() bool { return placeholder.MatchString(p.Settings[nameTable].Text) }

// Find returns a pipeline by its name, which may be that of one topic's.
func (s Set) Find(name string) (Pipeline, bool) {
	defined, topic, hasTopic := strings.Cut(name, string(topicMark))
	p, ok := s[defined]
	if ok && hasTopic {
		return p.ForTopic(topic)
	}
	return p, ok
}

// ForTopic returns the pipeline that a PerTopic definition gives a topic, if it is
// one of its topics.
func (p Pipeline) ForTopic(topic string) (Pipeline, bool) {
	groups := p.match(topic)
	if groups == nil || !p.PerTopic() {
		return Pipeline{}, false
	}
	fill := func(text string) string {
		return placeholder.ReplaceAllStringFunc(text, func(mark string) string {
			// {topic} is no number, and so is group 0.
			if n, _ := strconv.Atoi(strings.Trim(mark, "{}")); n < len(groups) {
				return groups[n]
			}
			return ""
		})
	}
	p.Name += string(topicMark) + topic
	p.Settings = maps.Clone(p.Settings)
	set := func(name string, change func(string) string) {
		if v, ok := p.Settings[name]; ok {
			v.Text = change(v.Text)
			p.Settings[name] = v
		}
	}
	set(nameTopics, func(string) string { return topic })
	set(nameGroup, fill)
	set("START_GROUP", fill)
	set(nameTable, func(table string) string {
		// A dot in the topic must not split the table's name.
		return namePart.ReplaceAllStringFunc(strings.TrimSpace(table), func(part string) string {
			if filled := fill(part); !strings.ContainsAny(part[:1], "`\"") && strings.Contains(filled, ".") {
				return "`" + filled + "`"
			}
			return fill(part)
		})
	})
	return p, true
}

var namePart = regexp.MustCompile("`[^`]+`|\"[^\"]+\"|[^.`\"]+")

// match returns the topic and then the groups of the first pattern that matches it, or nil.
func (p Pipeline) match(topic string) []string {
	for _, listed := range p.Topics() {
		if listed == topic {
			return []string{topic}
		}
		if pattern, err := regexp.Compile(listed); err == nil && strings.HasPrefix(listed, "^") && pattern.MatchString(topic) {
			return append([]string{topic}, pattern.FindStringSubmatch(topic)[1:]...)
		}
	}
	return nil
}

func (p Pipeline) checkPerTopic(found *problems) {
	group, ok := p.Settings[nameGroup]
	if ok && !placeholder.MatchString(group.Text) {
		found.add(group.at, "each topic of pipeline %q needs its own group, so kafka_group must hold {topic}, or {1} to {9}", p.Name)
	}
	for _, listed := range p.Topics() {
		groups := 0
		if strings.HasPrefix(listed, "^") {
			pattern, err := regexp.Compile(listed)
			if err != nil {
				found.add(p.Settings[nameTopics].at, "the pattern %s does not parse: %v", listed, err)
				continue
			}
			groups = pattern.NumSubexp()
		}
		for _, mark := range placeholder.FindAllStringSubmatch(p.spell(nameTable, nameGroup, "START_GROUP"), -1) {
			if n, _ := strconv.Atoi(mark[1]); n > groups {
				found.add(p.Settings[nameTopics].at, "pipeline %q uses %s, but %s has no such group in parentheses", p.Name, mark[0], listed)
			}
		}
	}
}
