package fleet_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/infra/nacos"
	"sluice/tests/testbed"
)

func bothAPIs(t *testing.T, test func(*testing.T, *nacosServer)) {
	t.Parallel()
	for _, api := range []string{"v1", "v3"} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			test(t, startNacos(t, api))
		})
	}
}

func (n *nacosServer) client(t *testing.T, change func(*nacos.Config)) *nacos.Client {
	cfg := nacos.Config{Addresses: []string{n.addr()}, User: "loader", Password: nacosPassword, Namespace: "public", Group: "G", DataID: "a b&c"}
	change(&cfg)
	client, err := nacos.Open(cfg)
	require.NoError(t, err)
	return client
}

func TestNacosClientRidesOutChanges(t *testing.T) {
	bothAPIs(t, func(t *testing.T, n *nacosServer) {
		client := n.client(t, func(c *nacos.Config) { c.Addresses = []string{testbed.FreeAddr(), n.URL + "/nacos/"} })
		requireRead := func(want string) {
			t.Helper()
			n.publish("public/G/a b&c", want)
			got, err := client.Read(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, string(got))
		}
		requireRead("the first server is down")
		requireRead("the token is kept: é\n")
		require.Equal(t, 1, n.logins)

		n.with(func() { n.token = "token-2" })
		requireRead("the token has expired")

		n.with(func() { n.writing = 2 })
		requireRead("it was being written")

		n.with(func() { n.status = http.StatusServiceUnavailable })
		_, err := client.Read(t.Context())
		require.ErrorAs(t, err, new(*handler.AwayError))

		n.with(func() { n.status = http.StatusInternalServerError })
		_, err = n.client(t, func(*nacos.Config) {}).Read(t.Context())
		require.ErrorAs(t, err, new(*handler.AwayError), "a login may fail for the server's own reasons")

		n.with(func() { n.status, n.api = 0, map[string]string{"v1": "v3", "v3": "v1"}[n.api] })
		requireRead("the server was replaced by one of another release")
	})
}

func TestNacosClientNamesTheCause(t *testing.T) {
	bothAPIs(t, func(t *testing.T, n *nacosServer) {
		n.publish("public/G/a b&c", "content")
		untrusted := httptest.NewUnstartedServer(n)
		untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)
		untrusted.StartTLS()
		defer untrusted.Close()
		for _, c := range []struct {
			want   string
			change func(*nacos.Config)
		}{
			{"refused the password", func(c *nacos.Config) { c.Password = "wrong-password" }},
			{"has no user", func(c *nacos.Config) { c.User = "typo-2.2" }},
			{"has no user", func(c *nacos.Config) { c.User = "typo-2.5" }},
			{"has no user", func(c *nacos.Config) { c.User = "typo-3.0" }},
			{"demands a user", func(c *nacos.Config) { c.User, c.Password = "", "" }},
			{"does not allow user", func(c *nacos.Config) { c.User = "guest" }},
			{"has no configuration", func(c *nacos.Config) { c.Namespace = "other" }},
			{"context path", func(c *nacos.Config) { c.Addresses = []string{n.URL + "/other"} }},
			{"TLS with Nacos failed", func(c *nacos.Config) { c.Addresses = []string{"https://" + n.addr()} }},
			{"TLS with Nacos failed", func(c *nacos.Config) { c.Addresses = []string{untrusted.URL} }},
		} {
			_, err := n.client(t, c.change).Read(t.Context())
			require.ErrorContains(t, err, c.want)
			require.ErrorAs(t, err, new(*handler.ConfigError))
			require.NotContains(t, err.Error(), "wrong-password")
			require.NotContains(t, err.Error(), "token-1")
		}
	})
}

func TestNacosRegistrationIsRenewed(t *testing.T) {
	bothAPIs(t, func(t *testing.T, n *nacosServer) {
		client := n.client(t, func(c *nacos.Config) { c.Service, c.Namespace = "loaders", "prod" })
		_, err := client.Register(t.Context(), nacos.Instance{}, slog.New(slog.DiscardHandler))
		require.ErrorContains(t, err, "must give the port")

		n.with(func() { n.status = http.StatusBadGateway })
		stop, err := client.Register(t.Context(), nacos.Instance{HTTPAddr: ":9090", Beat: 20 * time.Millisecond}, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		n.with(func() { n.status = 0 })
		listed := func() bool { return slices.Equal(n.listed(), []string{"prod/G/loaders 127.0.0.1:9090"}) }
		testbed.Eventually(t, "the registration", listed)
		testbed.Eventually(t, "beats", func() (enough bool) {
			n.with(func() { enough = n.beats > 2 })
			return enough
		})

		n.with(func() { clear(n.instances) })
		testbed.Eventually(t, "a new registration after the old one expired", listed)
		stop()
		require.Empty(t, n.listed())
	})
}
