package config

import (
	"fmt"
	"strings"
)

// label spells the setting's name, with a place for a family's member.
func (s Setting) label() string {
	if s.Family {
		return s.Name + "<NAME>"
	}
	return s.Name
}

// Help is the reference as a terminal shows it.
func (c Catalog) Help() string {
	var b strings.Builder
	b.WriteString("Each setting is a flag and a variable. A flag wins over a variable, and that over a\n" +
		"definition. An empty value counts as unset.\n")
	for i, s := range c {
		if i == 0 || s.Section != c[i-1].Section {
			fmt.Fprintf(&b, "\n%s:\n", s.Section)
		}
		fmt.Fprintf(&b, "  --%s %s, %s%s", Flag(s.label()), s.Kind(), Prefix, s.label())
		switch {
		case s.Needed:
			b.WriteString(" (required)")
		case s.Default != "":
			fmt.Fprintf(&b, " (default %s)", s.Default)
		}
		desc := s.Desc
		if s.Secret {
			desc += fmt.Sprintf(" A secret: --%s reads it from a file.", Flag(s.label()+FileSuffix))
		}
		b.WriteString(wrap(desc))
	}
	return b.String()
}

// wrap puts text on new, indented lines.
func wrap(text string) string {
	const indent, width = "\n     ", 90
	var b strings.Builder
	used := width
	for word := range strings.FieldsSeq(text) {
		if used += 1 + len(word); used > width {
			b.WriteString(indent)
			used = len(indent) + len(word)
		}
		b.WriteString(" " + word)
	}
	return b.String() + "\n"
}
