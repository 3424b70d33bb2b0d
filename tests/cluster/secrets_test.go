package cluster

import (
	"crypto/tls"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestASecuredServerAndNoSecretInAnyOutput(t *testing.T) {
	t.Parallel()
	const secret, password = "hunter2", "p@ss/hunter2#"
	db := testbed.StartClickHouse(t, testbed.ClickHouseOptions{Users: []testbed.User{{Name: "loader", Password: password}}}).Database(t)
	db.Exec(t, "CREATE TABLE events (id Int64) ENGINE = MergeTree ORDER BY id"+window)
	ca := testbed.NewCA(t)
	config, client := ca.ServerTLS(t), ca.Issue(t, "loader")
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, ca.Pool()
	at := "@" + testbed.StartTLSProxy(t, db.Server.Addr, config).Addr + "/" + db.Name
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte(password+"\r\n"), 0o600))

	r := newRig(t, testbed.Settings{
		"CLICKHOUSE_DSN": "clickhouse://loader" + at, "CLICKHOUSE_PASSWORD_FILE": file, "LOG_LEVEL": "debug",
		"CLICKHOUSE_TLS_CA": ca.CertFile, "CLICKHOUSE_TLS_CERT": client.CertFile, "CLICKHOUSE_TLS_KEY": client.KeyFile,
	})
	r.send(10)
	output := r.sluice(0, nil, "run") + r.sluice(0, nil, "doctor")
	r.verify("events", db)

	for want, more := range map[string]testbed.Settings{
		"refused the login":   {"CLICKHOUSE_PASSWORD_FILE": "", "CLICKHOUSE_DSN": "clickhouse://loader:" + url.QueryEscape("wrong"+password) + at},
		"escape the password": {"CLICKHOUSE_PASSWORD_FILE": "", "CLICKHOUSE_DSN": "clickhouse://loader:" + password + at},
		"native port":         {"CLICKHOUSE_DSN": "https://loader:" + secret + at},
		"is not trusted":      {"CLICKHOUSE_TLS_CA": testbed.NewCA(t).CertFile},
		"client certificate":  {"CLICKHOUSE_TLS_CERT": "", "CLICKHOUSE_TLS_KEY": ""},
	} {
		refusal := r.sluice(2, more, "run")
		require.Contains(t, refusal, want)
		output += refusal
	}
	require.NotContains(t, output+db.Value(t, "SELECT toString(groupArray(tuple(*))) FROM sluice_history"), secret)
}
