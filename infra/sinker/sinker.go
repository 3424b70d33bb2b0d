// Package sinker turns clickhouse_sinker's configuration into definitions.
//
// Nothing is dropped without a note, and no secret is copied or quoted.
package sinker

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/hjson/hjson-go/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sluice/infra/config"
	"sluice/infra/definitions"
)

// Note is something that was not carried over, or that a person must see to.
type Note struct {
	// Path is the place in the configuration, such as tasks[2].timeZone.
	Path    string `json:"path"`
	Message string `json:"message"`
}

type notes []Note

// settings are a definition's, as they are collected.
type settings map[string]definitions.Value

// set leaves out an empty value.
func (s settings) set(name, text string) {
	if text != "" {
		s[name] = definitions.Value{Text: text}
	}
}

// secret refers to a variable with the setting's own name, if the field has a value.
func (s settings) secret(name string, o object, key, value string) {
	if value != "" {
		s[name] = definitions.Value{Env: name}
		o.note(key, "Secrets are not copied. Give the workers this one in the variable %s.", name)
	}
}

// Import reads JSON or Hjson. Each task becomes a pipeline that takes over from
// the task's consumer group.
func Import(data []byte) (definitions.Set, []Note, error) {
	fields, err := decode(data)
	if err != nil {
		return nil, nil, err
	}
	found := notes{}
	root := object{fields: fields, notes: &found}
	shared := settings{"START": {Text: "committed"}, "ON_BAD_VALUE": {Text: "default"}}
	if err := errors.Join(shared.kafka(root.child("kafka")), shared.clickHouse(root.child("clickhouse"))); err != nil {
		return nil, nil, err
	}
	tasks := root.children("tasks")
	if task := root.child("task"); task.fields != nil {
		tasks = append(tasks, task)
	}
	if len(tasks) == 0 {
		return nil, nil, errors.New("it has neither task nor tasks, so there is nothing to import")
	}
	set := definitions.Set{}
	for _, task := range tasks {
		name, own := task.text("name"), maps.Clone(shared)
		if own.task(task) {
			name = freeName(set, name, own["TOPICS"].Text)
			set[name] = definitions.Pipeline{Name: name, Settings: own}
		}
	}
	root.drop("logLevel", "The level holds for a whole process: set SLUICE_LOG_LEVEL.")
	root.ignore("assignment")
	root.finish()
	return set, append(found, check(set)...), nil
}

var position = regexp.MustCompile(`at line (\d+)`)

func decode(data []byte) (map[string]any, error) {
	if len(data) > definitions.MaxBytes {
		return nil, errors.New("it is larger than 4 MiB, the most that is read")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !bytes.Equal(text, bytes.ToValidUTF8(text, nil)) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not UTF-8 text: save it as UTF-8")
	}
	var fields map[string]any
	if err := hjson.Unmarshal(text, &fields); err != nil {
		// The library's message quotes the line, which may hold a password.
		if line := position.FindStringSubmatch(err.Error()); line != nil {
			return nil, fmt.Errorf("it stops being JSON or Hjson near line %s", line[1])
		}
		return nil, errors.New("it is no JSON or Hjson object")
	}
	return fields, nil
}

var unfit = regexp.MustCompile(`[\s:\p{C}\p{Z}]+`)

// freeName gives a task a name that a pipeline may have, and that none has.
func freeName(set definitions.Set, name, topic string) string {
	if name == "" {
		name = topic
	}
	name = unfit.ReplaceAllString(name, "_")
	free := name
	for n := 2; set[free].Name != ""; n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	return free
}

// check notes what sluice would refuse in the result.
func check(set definitions.Set) (found []Note) {
	problems, _ := errors.AsType[config.Problems](set.Check(config.Sources{}))
	for _, problem := range problems {
		found = append(found, Note{"the result", "Mend this before it is used: " + strings.TrimPrefix(problem.Message, ": ")})
	}
	return found
}
