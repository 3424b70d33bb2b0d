// Package definitions reads, checks, compares and writes definitions of pipelines.
//
// A definition is settings, under the names that the variables have. It holds no
// secret, only where to find one. Each mistake is reported with its line.
package definitions

import (
	"fmt"
	"maps"
	"slices"

	"sluice/handler"
	"sluice/infra/config"
)

// Version is the format that this build writes, and the newest it reads.
const Version = 1

// Set is pipelines by name.
type Set map[string]Pipeline

// Pipeline is one pipeline's settings, with all that it takes from named sections.
type Pipeline struct {
	Name string
	// Settings is keyed by names without SLUICE_.
	Settings map[string]Value

	at place
}

// Value is text, or a reference to a secret. One field is set.
type Value struct {
	Text string
	// Env names a variable of the worker's, and File a file on its machine.
	Env, File string

	at place
}

func (v Value) isReference() bool { return v.Env != "" || v.File != "" }

func (v Value) String() string {
	switch {
	case v.Env != "":
		return "{env: " + v.Env + "}"
	case v.File != "":
		return "{file: " + v.File + "}"
	default:
		return v.Text
	}
}

// place is a line of a source.
type place struct {
	source string
	line   int
}

func (p place) String() string {
	if p.line == 0 {
		return p.source
	}
	return fmt.Sprintf("%s:%d", p.source, p.line)
}

// Names lists the pipelines in order.
func (s Set) Names() []string { return slices.Sorted(maps.Keys(s)) }

// Over returns the pipelines of both sets. Where both have one, s's settings win.
func (s Set) Over(base Set) Set {
	merged := Set{}
	maps.Copy(merged, base)
	for name, p := range s {
		settings := map[string]Value{}
		overlay(settings, base[name].Settings)
		overlay(settings, p.Settings)
		p.Settings = settings
		merged[name] = p
	}
	return merged
}

// overlay copies settings over others. An empty value takes a setting away.
func overlay(settings, over map[string]Value) {
	for name, value := range over {
		if settings[name] = value; value.String() == "" {
			delete(settings, name)
		}
	}
}

// mostProblems keeps a file of the wrong kind from filling the screen.
const mostProblems = 50

// problems collects mistakes, each of them once.
type problems struct{ list config.Problems }

func (p *problems) add(at place, format string, args ...any) {
	problem := config.Problem{Message: at.String() + ": " + fmt.Sprintf(format, args...)}
	if len(p.list) < mostProblems && !slices.Contains(p.list, problem) {
		p.list = append(p.list, problem)
	}
}

func (p *problems) err() error {
	if len(p.list) == 0 {
		return nil
	}
	return &handler.ConfigError{Err: p.list}
}
