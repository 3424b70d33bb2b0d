package definitions_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/infra/config"
	"sluice/infra/definitions"
)

func TestReferencesAreReadByTheWorker(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dsn")
	p := parse(t, "version: 1\npipelines:\n  a:\n    clickhouse_dsn: {file: "+path+"}\n    clickhouse_password: {env: A_PASSWORD}")["a"]
	_, err := p.Values()
	require.ErrorContains(t, err, "f.yaml:4: clickhouse_dsn: open "+path)
	require.ErrorContains(t, err, "f.yaml:5: clickhouse_password: the variable A_PASSWORD is not set")

	_, err = p.Without(config.Sources{Variables: config.Values{"CLICKHOUSE_DSN_FILE": "x"}, Flags: config.Values{"CLICKHOUSE_PASSWORD": "y"}}).Values()
	require.NoError(t, err, "what is overridden need not be there")

	t.Setenv("A_PASSWORD", "hunter2")
	require.NoError(t, os.WriteFile(path, []byte("clickhouse://h/db\r\n"), 0o600))
	values, err := p.Values()
	require.NoError(t, err)
	require.Equal(t, config.Values{"PIPELINE": "a", "CLICKHOUSE_DSN": "clickhouse://h/db", "CLICKHOUSE_PASSWORD": "hunter2"}, values)
}

func TestLaterSourceWinsSettingBySetting(t *testing.T) {
	file := parse(t, "version: 1\npipelines: {a: {topics: t, table: t, batch_rows: 1}, b: {}}")
	stored := parse(t, "version: 1\npipelines: {a: {batch_rows: 2}, c: {}}")
	merged := stored.Over(file)
	require.Equal(t, []string{"a", "b", "c"}, merged.Names())
	require.Equal(t, map[string]string{"TOPICS": "t", "TABLE": "t", "BATCH_ROWS": "2"}, spelled(merged["a"]))
}

func TestEachTopicGoesToItsTable(t *testing.T) {
	set := parse(t, `
version: 1
pipelines:
  whole: {topics: ['^app[.-]', audit], table: 'raw.{topic}', kafka_group: 'g-{topic}'}
  parts: {topics: '^cdc\.(\w+)\.(.+)', table: '{1}.{2}_cdc'}
  plain: {topics: audit, table: audit}
`)
	for name, table := range map[string]string{
		"whole:app-web": "raw.app-web", "whole:app.web": "raw.`app.web`", "whole:audit": "raw.audit",
		"parts:cdc.shop.orders": "shop.orders_cdc", "parts:cdc.shop.a.b": "shop.`a.b_cdc`",
	} {
		p, found := set.Find(name)
		require.True(t, found, name)
		require.Equal(t, name, p.Name)
		require.Equal(t, table, p.Settings["TABLE"].Text)
		require.Len(t, p.Topics(), 1)
	}
	p, _ := set.Find("whole:audit")
	require.Equal(t, "g-audit", p.Settings["KAFKA_GROUP"].Text)
	for _, name := range []string{"whole:other", "whole:audits", "plain:audit", "none:audit"} {
		_, found := set.Find(name)
		require.False(t, found, name)
	}
}

func TestAGroupIsNamedByAPatternsGroups(t *testing.T) {
	set := parse(t, `
version: 1
defaults: {kafka_group: 'x.{1}.{2}'}
pipelines:
  cdc: {topics: '^cdc\.(\w+)\.(\w+)$', table: '{1}.{2}'}
  logs: {topics: '^logs\.(\w+)\.(\w+)$', table: '{1}.{2}'}
`)
	require.NoError(t, set.Check(config.Sources{}))
	p, _ := set.Find("cdc:cdc.shop.orders")
	require.Equal(t, "x.shop.orders", p.Settings["KAFKA_GROUP"].Text)
}

func TestDiffWarnsOfARename(t *testing.T) {
	before := parse(t, "version: 1\npipelines: {a: {topics: t, table: t}, b: {topics: u, table: u, batch_rows: 1}, same: {}}")
	after := parse(t, "version: 1\npipelines: {c: {topics: t, table: t}, b: {topics: u, table: u, priority: 2}, same: {}}")
	changes := definitions.Diff(before, after)
	require.Equal(t, "added c; changed b; removed a", definitions.Summary(changes))
	require.Equal(t, []definitions.SettingChange{{Key: "batch_rows", Old: "1"}, {Key: "priority", New: "2"}}, changes[1].Settings)
	require.Empty(t, changes[1].Warning)
	require.Contains(t, changes[2].Warning, `It loads what "a" did`)
}
