package clickhouse_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/offsets"
	"sluice/tests/testbed"
)

func TestTLS(t *testing.T) {
	t.Parallel()
	database := testbed.SharedClickHouse(t).Database(t)
	database.Exec(t, events("n UInt8"))
	ca, stranger := testbed.NewCA(t), testbed.NewCA(t)
	client, unknown := ca.Issue(t, "loader"), stranger.Issue(t, "loader")
	mutual := ca.ServerTLS(t)
	mutual.ClientAuth, mutual.ClientCAs = tls.RequireAndVerifyClientCert, ca.Pool()
	dsn := func(config *tls.Config) string {
		return database.DSNVia(testbed.StartTLSProxy(t, database.Server.Addr, config).Addr)
	}
	secure, demanding := dsn(ca.ServerTLS(t)), dsn(mutual)
	misnamed := dsn(&tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "db.example").TLS()}})
	expired := ca.ServerTLS(t)
	expired.Certificates = []tls.Certificate{expiredCertificate(t, ca)}
	bundle := filepath.Join(t.TempDir(), "both.pem")
	require.NoError(t, os.WriteFile(bundle, []byte("\ufeff"+strings.ReplaceAll(string(slices.Concat(client.CertPEM, client.KeyPEM)), "\n", "\r\n")), 0o600))

	for i, cfg := range []clickhouse.Config{
		{DSN: secure, TLSCA: ca.CertFile},
		{DSN: secure + "?secure=true&skip_verify=true"},
		{DSN: misnamed + "?secure=true&tls_server_name=db.example", TLSCA: ca.CertFile},
		{DSN: demanding, TLSCA: ca.CertFile, TLSCert: client.CertFile, TLSKey: client.KeyFile},
		{DSN: demanding, TLSCA: ca.CertFile, TLSCert: bundle},
	} {
		rigOn(t, database, cfg).load(fmt.Sprintf(`{"n":%d}`, i))
	}
	testbed.RequireSame(t, "events", testbed.Sequence(0, 5), database.Ints(t, "SELECT n FROM events"))

	for want, cfg := range map[string]clickhouse.Config{
		"unknown authority":                {DSN: secure, TLSCA: stranger.CertFile},
		"SLUICE_CLICKHOUSE_TLS_CA, and":    {DSN: secure + "?secure=true"},
		"IP SANs":                          {DSN: misnamed, TLSCA: ca.CertFile},
		"has expired":                      {DSN: dsn(expired), TLSCA: ca.CertFile},
		"may want a client certificate":    {DSN: demanding, TLSCA: ca.CertFile},
		"or not trust this one":            {DSN: demanding, TLSCA: ca.CertFile, TLSCert: unknown.CertFile, TLSKey: unknown.KeyFile},
		"private key does not match":       {DSN: demanding, TLSCert: client.CertFile, TLSKey: unknown.KeyFile},
		"TLS_KEY must be the path":         {DSN: demanding, TLSCert: client.CertFile, TLSKey: string(client.KeyPEM)},
		"holds no PEM certificate":         {DSN: secure, TLSCA: client.KeyFile},
		"add ?secure=true":                 {DSN: secure},
		"does not speak TLS":               {DSN: database.DSN() + "?secure=true"},
		"needs ClickHouse's native port":   {DSN: database.DSNVia(database.Server.HTTPAddr)},
		"use the secure native port (9440": {DSN: database.DSNVia(database.Server.HTTPAddr) + "?secure=true"},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			refusal := rigOn(t, database, cfg).refusal()
			require.Contains(t, refusal, want)
			require.NotContains(t, refusal, "PRIVATE KEY")
		})
	}
}

func expiredCertificate(t *testing.T, ca testbed.CA) tls.Certificate {
	t.Helper()
	valid := ca.Issue(t, "127.0.0.1")
	template := *valid.Leaf
	template.NotBefore, template.NotAfter = time.Unix(1, 0), time.Unix(2, 0)
	der, err := x509.CreateCertificate(rand.Reader, &template, ca.Leaf, &valid.Key.PublicKey, ca.Key)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: valid.Key}
}

// leastGrants are those that the docs list for a table with a default, on one server.
func leastGrants(t *testing.T) []string {
	t.Helper()
	listed := strings.NewReplacer("logs.", "db.", " TO loader;", "", "_row, ", "").Replace(strings.TrimSpace(sqlIn(t, "clickhouse.md")[0]))
	return append(strings.Split(listed, "\n"), "GRANT CREATE TEMPORARY TABLE ON *.*")
}

func TestUsers(t *testing.T) {
	t.Parallel()
	const password = "p@ss/w:rd#hunter2"
	users := []testbed.User{
		{Name: "least", Password: password, Grants: leastGrants(t)},
		{Name: "viewer", Password: password, Settings: map[string]string{"readonly": "1"}},
		{Name: "hostile", Password: password, Settings: map[string]string{
			"async_insert": "1", "wait_for_async_insert": "0", "insert_deduplicate": "0", "use_query_cache": "1", "limit": "1",
			"max_block_size": "1", "min_insert_block_size_rows": "1", "final": "1", "prefer_column_name_to_alias": "1",
			"compatibility": "24.8", "enable_analyzer": "0",
		}},
	}
	for i := range leastGrants(t) {
		users = append(users, testbed.User{Name: fmt.Sprint("lacks", i), Password: password, Grants: slices.Delete(leastGrants(t), i, i+1)})
	}
	database := testbed.StartClickHouse(t, testbed.ClickHouseOptions{Users: users,
		XML: "<access_control_improvements><select_from_system_db_requires_grant>true</select_from_system_db_requires_grant></access_control_improvements>",
	}).NamedDatabase(t, "db")
	database.Exec(t, events("n UInt8 DEFAULT 1, "+positions))
	login := func(user string) *rig { return rigOn(t, database, clickhouse.Config{User: user, Password: password}) }

	for _, cfg := range []clickhouse.Config{{User: "least", Password: "wrong-hunter2"}, {User: "nobody", Password: password}} {
		refusal := rigOn(t, database, cfg).refusal()
		require.Contains(t, refusal, "refused the login")
		require.NotContains(t, refusal, "hunter2")
	}

	// A user who may not create the tables is given the SQL, and works once they exist.
	least := login("least")
	require.Regexp(t, "may not create it: .*grant CREATE TABLE", as[*handler.ConfigError](t, least.db.Store().Prepare(t.Context())).Error())
	unsafe := least.doctor(true, clickhouse.Unsafe)
	require.Len(t, unsafe, 1)
	database.Exec(t, strings.Split(unsafe[0].SQL, ";\n")...)
	require.Empty(t, least.doctor(false, clickhouse.Unsafe))
	var grants []string
	for _, warning := range least.doctor(false, clickhouse.Warning) {
		grants = append(grants, warning.SQL)
	}
	require.Equal(t, strings.TrimSpace(sqlIn(t, "clickhouse.md")[1]), strings.ReplaceAll(strings.Join(grants, ";\n")+";", "least", "loader"))
	require.Len(t, grants, 3)
	passed := fmt.Sprint(least.doctor(false, clickhouse.OK))
	require.Contains(t, passed, "system.detached_tables")
	require.NotContains(t, passed, "run: sluice doctor")
	least.prepare().work(`{"n":1}`)
	landed, err := least.target.Landed(t.Context(), least.describe(), &offsets.Batch{ID: 7})
	require.NoError(t, err)
	require.Len(t, landed, 1)
	_, err = least.target.DryRun(t.Context(), least.describe(), least.block(least.describe(), `{"n":1}`))
	require.NoError(t, err)
	committed, err := least.target.Committed(t.Context(), least.describe().Routing.Shards[0], handler.Try{Batch: 7}, time.Time{}.AddDate(2000, 0, 0))
	require.NoError(t, err)
	require.Zero(t, committed)

	for i, grant := range leastGrants(t) {
		unsafe := login(fmt.Sprint("lacks", i)).doctor(false, clickhouse.Unsafe)
		require.NotEmpty(t, unsafe, grant)
		require.Equal(t, fmt.Sprint(grant, " TO lacks", i), unsafe[0].SQL)
	}

	viewer := login("viewer")
	require.NotEmpty(t, viewer.read().Rows)
	require.Contains(t, viewer.refusal(), "take readonly")

	hostile := login("hostile")
	hostile.prepare().advance()
	require.Equal(t, handler.Ack{Rows: 3, Blocks: 1}, hostile.load(`{"n":2}`, `{"n":3}`, `{"n":4}`))
	testbed.RequireSame(t, "events", []int64{1, 2, 3, 4}, database.Ints(t, "SELECT n FROM events"))

	// What a user cannot see is not taken for safe.
	database.Exec(t, "CREATE TABLE copies (n UInt8) ENGINE = MergeTree ORDER BY n", view("v", "copies", "SELECT n FROM events"))
	require.Contains(t, least.refusal(), "GRANT SHOW TABLES, SHOW COLUMNS ON db.v TO least")
}
