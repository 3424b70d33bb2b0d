package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write the tables of docs/settings.md")

const (
	referencePage = "../../docs/settings.md"
	generatedMark = "<!-- The rest is generated from the code: go test ./infra/config -run Reference -update -->\n"
)

func TestReferenceIsCurrent(t *testing.T) {
	page, err := os.ReadFile(referencePage)
	require.NoError(t, err)
	introduction, _, found := strings.Cut(string(page), generatedMark)
	require.True(t, found, "the page has lost its mark")
	want := introduction + generatedMark + markdown(NewCatalog())
	if *update {
		require.NoError(t, os.WriteFile(referencePage, []byte(want), 0o644))
		return
	}
	require.Equal(t, want, string(page), "docs/settings.md is stale. Run: go test ./infra/config -run Reference -update")
}

// markdown is the reference as the docs show it: a table for each section.
func markdown(c Catalog) string {
	escape := strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "*", `\*`, "`", "\\`", "$", `\$`, "[", `\[`, " _", ` \_`)
	var b strings.Builder
	for i, s := range c {
		if i == 0 || s.Section != c[i-1].Section {
			fmt.Fprintf(&b, "\n## %s\n\n", s.Section)
			if s.Process {
				b.WriteString("These hold for a whole process.\n\n")
			}
			b.WriteString("| `SLUICE_…` | Value | Default | Meaning |\n|---|---|---|---|\n")
		}
		kind, fallback := s.Kind(), ""
		if len(s.OneOf) > 0 {
			kind = "`" + strings.Join(s.OneOf, "`, `") + "`"
		}
		if s.Secret {
			kind += ", secret"
		}
		if s.Needed {
			fallback = "required"
		} else if s.Default != "" {
			fallback = "`" + strings.ReplaceAll(s.Default, "|", `\|`) + "`"
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n", s.label(), kind, fallback, escape.Replace(s.Desc))
	}
	return b.String()
}
