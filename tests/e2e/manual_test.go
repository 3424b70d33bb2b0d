package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// printed returns the first block of a language that follows a heading in a page of the manual.
func printed(t *testing.T, page, heading, language string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)# " + regexp.QuoteMeta(heading) + "\n.*?```" + language + "\n(.*?)```").FindSubmatch(text)
	require.NotNil(t, block, "%s has no %s under %q", page, language, heading)
	return strings.TrimSpace(string(block[1]))
}

// follow runs a recipe's lines, each of which is a command of sluice's or a query.
func (r *rig) follow(recipe string) {
	r.t.Helper()
	for line := range strings.Lines(recipe) {
		line, _, _ = strings.Cut(line, " # ")
		if sql, ok := strings.CutPrefix(strings.TrimSpace(line), "clickhouse client --query "); ok {
			r.db.Exec(r.t, sql[1:len(sql)-1])
		} else {
			r.sluice(0, append(strings.Fields(line)[1:], "--yes")...)
		}
	}
}
