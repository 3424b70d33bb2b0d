package definitions

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"sluice/infra/config"
)

// Values returns the pipeline's settings, with each secret read from where its
// reference points.
func (p Pipeline) Values() (config.Values, error) {
	values := config.Values{namePipeline: p.Name}
	var found problems
	for _, name := range slices.Sorted(maps.Keys(p.Settings)) {
		v := p.Settings[name]
		text, err := v.read()
		if err != nil {
			found.add(v.at, "%s: %v", keyOf(name), err)
		}
		values[name] = text
	}
	return values, found.err()
}

func (v Value) read() (string, error) {
	switch {
	case v.File != "":
		return config.ReadSecret(v.File)
	case v.Env == "":
		return v.Text, nil
	case os.Getenv(v.Env) == "":
		return "", errors.New("the variable " + v.Env + " is not set")
	default:
		return os.Getenv(v.Env), nil
	}
}

// Without returns the pipeline less the settings that flags or variables give, so
// that a reference that is not used need not be good.
func (p Pipeline) Without(base config.Sources) Pipeline {
	p.Settings = maps.Clone(p.Settings)
	maps.DeleteFunc(p.Settings, func(name string, _ Value) bool {
		file := name + config.FileSuffix
		return base.Flags[name]+base.Flags[file]+base.Variables[name]+base.Variables[file] != ""
	})
	return p
}

// Load is sources.Load, for sources whose Definition came from Values. Its problems
// give the line.
func (p Pipeline) Load(sources config.Sources, needs config.Needs) (*config.Settings, error) {
	settings, err := sources.Load(needs)
	var found problems
	p.locate(&found, err, func(config.Problem) bool { return true })
	return settings, found.err()
}

// locate adds the problems in a config's error, at the lines of their settings.
func (p Pipeline) locate(found *problems, err error, counts func(config.Problem) bool) {
	list, _ := errors.AsType[config.Problems](err)
	for _, problem := range list {
		if !counts(problem) {
			continue
		}
		if v, ok := p.Settings[problem.Name]; ok {
			found.add(v.at, "%s", problem.Message)
		} else {
			found.add(p.at, "pipeline %q: %s", p.Name, problem.Message)
		}
	}
}

// Check finds what is wrong wherever the pipelines run. It reads no secret. Flags
// and variables in base win over the definitions, as they will then.
func (s Set) Check(base config.Sources) error {
	var found problems
	for _, name := range s.Names() {
		s[name].Without(base).check(&found, base)
	}
	s.checkClashes(&found)
	return found.err()
}

func (p Pipeline) check(found *problems, sources config.Sources) {
	sources.Definition, sources.Redactor = config.Values{namePipeline: p.Name}, nil
	for name, v := range p.Settings {
		if sources.Definition[name] = v.Text; v.isReference() {
			// The stand-in lets checks of other settings see that this one is given.
			sources.Definition[name] = "unread"
		}
	}
	_, err := sources.Load(config.Needs{nameTopics, nameTable})
	p.locate(found, err, func(problem config.Problem) bool { return !p.Settings[problem.Name].isReference() })
	if p.PerTopic() {
		p.checkPerTopic(found)
	}
}

// checkClashes refuses two pipelines that would take each other's partitions, or
// load the same rows twice.
func (s Set) checkClashes(found *problems) {
	groups, flows := map[string]string{}, map[string]string{}
	for _, name := range s.Names() {
		p := s[name]
		if group, ok := p.Settings[nameGroup]; ok {
			key := p.spell(nameBrokers, nameGroup)
			if p.PerTopic() {
				// Only a worker knows the topics, and so whether two of them give one group.
				key += p.spell(nameTopics)
			}
			if other := groups[key]; other != "" {
				found.add(group.at, "pipelines %q and %q have the same kafka_group, but each needs its own", other, name)
			}
			groups[key] = name
		}
		for _, flow := range p.flows() {
			if other := flows[flow]; other != "" && other != name {
				found.add(p.at, "pipelines %q and %q load the same topic into the same table, so each row would be there twice", other, name)
			}
			flows[flow] = name
		}
	}
}

// flows spells each topic with where its rows go.
func (p Pipeline) flows() []string {
	var flows []string
	for _, topic := range p.Topics() {
		flows = append(flows, topic+"\x00"+p.spell(nameBrokers, nameDSN, "CLUSTER", "SHARDS", nameTable, "TRANSFORM"))
	}
	return flows
}

func (p Pipeline) spell(names ...string) string {
	var values []string
	for _, name := range names {
		values = append(values, strings.TrimSpace(p.Settings[name].String()))
	}
	return strings.Join(values, "\x00")
}

// Topics lists the pipeline's topics and patterns.
func (p Pipeline) Topics() []string { return config.SplitList(p.Settings[nameTopics].Text) }

// Connects says that a setting is about how to reach ClickHouse.
func Connects(name string) bool {
	return strings.HasPrefix(name, "CLICKHOUSE_") && !strings.HasPrefix(name, "CLICKHOUSE_SETTING_")
}

// Connection returns a nameless pipeline of the settings that say how to reach ClickHouse.
func (p Pipeline) Connection() Pipeline {
	p.Name, p.Settings = "", maps.Clone(p.Settings)
	maps.DeleteFunc(p.Settings, func(name string, _ Value) bool { return !Connects(name) })
	return p
}
