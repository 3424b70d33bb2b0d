package clickhouse_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/infra/clickhouse"
)

// sqlIn gives the SQL blocks of a page.
func sqlIn(t *testing.T, page string) []string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(t, blocks)
	return blocks
}

func TestTheSQLInTheDocsRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, strings.Replace(sqlIn(t, "start.md")[0], "logs.", "", 1)).prepare()
	require.Empty(t, r.describe().NoEvidence)
	r.Exec(t, sqlIn(t, "tables.md")...)
}
