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
