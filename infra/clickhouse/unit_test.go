package clickhouse

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
)

func TestTarget(t *testing.T) {
	for _, c := range []struct{ dsn, table, want string }{
		{"clickhouse://h/db", "events", "db.events"},
		{"clickhouse://h", " events\n", "default.events"},
		{"clickhouse://h?database=db", "events", "db.events"},
		{"clickhouse://h/db", "logs.events", "logs.events"},
		{"clickhouse://h/db", "logs.`app.access-v1`", "logs.app.access-v1"},
		{"clickhouse://h/db", "", ""},
	} {
		cfg := Config{DSN: c.dsn, Table: c.table}
		require.NoError(t, cfg.Validate())
		require.Equal(t, c.want, cfg.Target())
	}
}

func TestWrongSettings(t *testing.T) {
	for want, cfg := range map[string]Config{
		"needs the native port":                    {DSN: "https://u:hunter2@h:8443/db"},
		"must have the form":                       {DSN: "u:hunter2@h:9000"},
		"escape the password":                      {DSN: "clickhouse://u:hunter2%zz@h:9000"},
		"SLUICE_CLICKHOUSE_PASSWORD":               {DSN: "clickhouse://u:12/hunter2@h:9000"},
		"give it in SLUICE_CLICKHOUSE_PASSWORD":    {DSN: "clickhouse://u:12?hunter2@h:9000"},
		"or give it in":                            {DSN: "clickhouse://u:12#hunter2@h:9000"},
		"option async_insert would break":          {DSN: "clickhouse://h?async_insert=1"},
		"SETTING_INSERT_DEDUPLICATE would break":   {Settings: map[string]string{"INSERT_DEDUPLICATE": "0"}},
		"SETTING_MAX_INSERT_THREADS would break":   {Settings: map[string]string{"MAX_INSERT_THREADS": "8"}},
		"SETTING_INSERT_DEDUPLICATION_TOKEN would": {Settings: map[string]string{"INSERT_DEDUPLICATION_TOKEN": "x"}},
		"set SLUICE_INSERT_DEADLINE":               {Settings: map[string]string{"MAX_EXECUTION_TIME": "5"}},
		"must be table or db.table":                {Table: "a.b.c"},
		"names a:9000 twice":                       {Shards: "a;a:9000"},
		"the user and password are the DSN's":      {Shards: "clickhouse://u:hunter2@a:9000"},
		"keep one":                                 {Cluster: "c", Shards: "a"},
		"must name its certificate":                {TLSKey: "key.pem"},
		"must be one SELECT":                       {Transform: "SELECT 1 FROM input; DROP TABLE t"},
		"not matched":                              {Transform: "SELECT a FROM input) UNION ALL (SELECT 1"},
		"with FROM input":                          {Transform: "SELECT 'FROM input'"},
		"more than once":                           {Transform: "SELECT a FROM input UNION ALL SELECT b FROM input"},
	} {
		err := cfg.Validate()
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
	require.NoError(t, Config{
		DSN: " clickhouse://u:p%40ss@a,b:9001/db?secure=true\r\n", Shards: " a:9000, [::1]:9000 ; c;",
		Settings: map[string]string{"WORKLOAD": "etl", "ASYNC_INSERT": "false"}, Transform: "\ufeff-- it's a comment\r\nselect ')' AS a from input; -- done\r\n",
	}.Validate())
}

func TestSettingsThatAServerLacksAreNotSent(t *testing.T) {
	old := conn.Peer{Version: "24.8.14.39", Settings: map[string]conn.Setting{"insert_deduplicate": {}, "max_threads": {Locked: true}}}
	require.Equal(t, settings.Set{"insert_deduplicate": "1"}, old.Accepted(settings.Tokened("t").With(settings.OneBlock())))
	require.False(t, old.Before(24, 8))
	require.True(t, old.Before(24, 10))

	r := &report{}
	(&shape{peer: conn.Peer{Version: "24.3.1.1"}, root: &table{}}).checkVersion(r)
	require.ErrorContains(t, refusal(r.findings), "upgrade it to 24.8")
}

func TestTheFaultsOfReleases(t *testing.T) {
	for _, c := range []struct {
		version string
		column  column
		want    string
	}{
		{"25.12.3.21", column{typ: "UInt8", kind: "DEFAULT", expression: "1"}, "ignores the token"},
		{"25.12.3.21", column{typ: "UInt8"}, ""},
		{"25.12.10.1", column{typ: "UInt8", kind: "DEFAULT", expression: "1"}, ""},
		{"24.8.4.1", column{typ: "Array(JSON)"}, "upgrade it to 24.10"},
		{"24.8.4.1", column{typ: "Tuple(a UInt8, b JSON(max_dynamic_paths=3))"}, "upgrade it to 24.10"},
		{"24.8.4.1", column{typ: "JSON(a JSON)"}, ""},
		{"24.8.4.1", column{typ: "Enum8('JSON' = 1)"}, ""},
		{"24.10.1.1", column{typ: "Array(JSON)"}, ""},
	} {
		r := &report{}
		(&shape{peer: conn.Peer{Version: c.version}, root: &table{columns: columns{c.column}}}).checkVersion(r)
		if c.want == "" {
			require.NoError(t, refusal(r.findings), "%+v", c)
		} else {
			require.ErrorContains(t, refusal(r.findings), c.want)
		}
	}
	var replicas []*shape
	for _, version := range []string{"26.7.2.1", "25.8.1.1", "26.7.2.1"} {
		replicas = append(replicas, &shape{address: "at-" + version, peer: conn.Peer{Version: version}})
	}
	findings := compareReplicas(replicas, nil)
	require.Contains(t, findings[0].Message, "the replica at-25.8.1.1")
	require.ErrorContains(t, refusal(findings), "keep tokens at different paths")
}

func TestWindowOfAReplicatedTable(t *testing.T) {
	for w, want := range map[window]Level{{100, 604800}: Unsafe, {1000, 60}: Unsafe, {10000, 3600}: Warning, {1000, 604800}: OK} {
		r := &report{}
		(&table{name: quote.Table{Database: "db", Name: "t"}, replication: replication{group: "g"}, window: w}).checkWindow(r)
		require.Equal(t, want, r.findings[0].Level, "%v", w)
		if want != OK {
			require.Equal(t, "ALTER TABLE db.t MODIFY SETTING replicated_deduplication_window = 10000, replicated_deduplication_window_seconds = 604800", r.findings[0].SQL)
		}
	}
}

// FuzzLex checks that quoted text stays one token, and that no text makes a reader panic.
func FuzzLex(f *testing.F) {
	for _, seed := range []string{"", "a'b\\`c\n\x00\xff", "f((a, [b]) AS c) -- d", "CREATE VIEW v TO a.", "))'", "$$ /*", "CONSTRAINT c CHECK"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, quoted := range []string{Ident(text), Literal(text)} {
			got := lex.Split(quoted)
			require.Len(t, got, 1)
			require.Equal(t, text, got[0].Text)
		}
		sql := lex.Split(text)
		require.Contains(t, text, strings.TrimSpace(sql.String()))
		defined := &table{definition: sql, clauses: sql}
		_, _, _, _ = defined.destination(), defined.constraints(), defined.expires(sql.Names()), checkTransform(sql)
		drift{}.across(sql, "")
	})
}
