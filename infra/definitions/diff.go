package definitions

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Action is what happens to a pipeline.
type Action string

// The actions.
const (
	Added   Action = "added"
	Changed Action = "changed"
	Removed Action = "removed"
)

// Change is how one pipeline differs between two sets.
type Change struct {
	Pipeline string          `json:"pipeline"`
	Action   Action          `json:"action"`
	Settings []SettingChange `json:"settings"`
	// Warning says what may surprise.
	Warning string `json:"warning,omitempty"`
}

// SettingChange is one setting before and after. Empty text is none.
type SettingChange struct {
	Key string `json:"key"`
	Old string `json:"old"`
	New string `json:"new"`
}

func (v Value) same(other Value) bool {
	return v.Text == other.Text && v.Env == other.Env && v.File == other.File
}

// Diff lists the pipelines that differ, in order.
func Diff(before, after Set) []Change {
	changes := []Change{}
	for _, name := range after.Over(before).Names() {
		old, was := before[name]
		now, is := after[name]
		c := Change{Pipeline: name, Action: Changed, Settings: diffSettings(old, now)}
		switch {
		case !is:
			c.Action = Removed
		case !was:
			c.Action, c.Warning = Added, now.renameWarning(before)
		case len(c.Settings) == 0:
			continue
		case old.spell(nameTable, "FORMAT") != now.spell(nameTable, "FORMAT"):
			c.Warning = "Its progress was made with another table or format, so it will refuse to run until you run: sluice resolve --accept-change"
		}
		changes = append(changes, c)
	}
	return changes
}

func diffSettings(old, now Pipeline) []SettingChange {
	both := map[string]Value{}
	maps.Copy(both, old.Settings)
	maps.Copy(both, now.Settings)
	var changes []SettingChange
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if was, is := old.Settings[name], now.Settings[name]; !was.same(is) {
			changes = append(changes, SettingChange{keyOf(name), was.String(), is.String()})
		}
	}
	return changes
}

func (p Pipeline) renameWarning(before Set) string {
	for _, name := range before.Names() {
		if slices.ContainsFunc(before[name].flows(), func(flow string) bool { return slices.Contains(p.flows(), flow) }) {
			return fmt.Sprintf("It loads what %q did. Progress is kept by name, so it begins at its START, and may load those rows again", name)
		}
	}
	return ""
}

// Summary spells changes in one line, as "added orders; changed clicks".
func Summary(changes []Change) string {
	var parts []string
	for _, action := range []Action{Added, Changed, Removed} {
		var names []string
		for _, c := range changes {
			if c.Action == action {
				names = append(names, c.Pipeline)
			}
		}
		if len(names) > 0 {
			parts = append(parts, string(action)+" "+strings.Join(names, ", "))
		}
	}
	return strings.Join(parts, "; ")
}
