package testbed

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// ClickHouseVariable names a running server for SharedClickHouse, as "NATIVE_ADDR,HTTP_ADDR".
const ClickHouseVariable = "TESTBED_CLICKHOUSE"

// ClickHouse is a running server. Its user "default" has no password. It keeps system.query_log and
// system.part_log (run SYSTEM FLUSH LOGS first), also over a restart.
type ClickHouse struct {
	server
	// Addr serves the native protocol.
	Addr     string
	HTTPAddr string
}

// ClickHouseOptions set up a server of a test's own.
type ClickHouseOptions struct {
	// Addr is the native address, for a server that must be named in Clusters before it starts: see FreeAddr.
	Addr  string
	Users []User
	// Clusters are system.clusters: for each name, its shards, and for each shard, its replicas' addresses.
	Clusters map[string][][]string
	// NoLogs leaves out system.query_log and system.part_log.
	NoLogs bool
	// XML is added to the server's configuration, inside <clickhouse>.
	XML string
}

// User is an account besides "default". Without grants it may do anything.
type User struct {
	Name, Password string
	// Grants are whole statements without their TO: "GRANT SELECT ON db.*".
	Grants []string
	// Settings are those of the user's profile.
	Settings map[string]string
	// Constraints is the XML of that profile's constraints.
	Constraints string
}

// SharedClickHouse returns a server that other tests use at the same time, so keep to a Database of your own.
func SharedClickHouse(t TB) *ClickHouse {
	t.Helper()
	c, err := sharedClickHouse()
	must(t, "starting ClickHouse", err)
	t.Logf("ClickHouse: %s, at %s", c.Way, c.Addr)
	return c
}

var sharedClickHouse = sync.OnceValues(func() (*ClickHouse, error) {
	if addrs := os.Getenv(ClickHouseVariable); addrs != "" {
		c := &ClickHouse{server: server{name: "ClickHouse", Way: "named by " + ClickHouseVariable, shared: true}}
		c.Addr, c.HTTPAddr, _ = strings.Cut(addrs, ",")
		return c, c.ping()
	}
	c, err := startClickHouse(ClickHouseOptions{})
	c.shared = true
	return c, err
})

// StartClickHouse starts a server for this test alone, which may kill, stop and start it.
func StartClickHouse(t TB, options ClickHouseOptions) *ClickHouse {
	t.Helper()
	c, err := startClickHouse(options)
	t.Cleanup(c.remove)
	must(t, "starting ClickHouse", err)
	t.Logf("ClickHouse: %s, at %s", c.Way, c.Addr)
	return c
}

// StartCluster starts a server for each shard. All of them know the cluster by that name.
func StartCluster(t TB, name string, shards int) []*ClickHouse {
	t.Helper()
	addrs := make([][]string, shards)
	for i := range addrs {
		addrs[i] = []string{FreeAddr()}
	}
	servers := make([]*ClickHouse, shards)
	for i := range servers {
		servers[i] = StartClickHouse(t, ClickHouseOptions{Addr: addrs[i][0], Clusters: map[string][][]string{name: addrs}})
	}
	return servers
}

func startClickHouse(options ClickHouseOptions) (*ClickHouse, error) {
	c := &ClickHouse{server: server{name: "ClickHouse"}, Addr: cmp.Or(options.Addr, FreeAddr()), HTTPAddr: FreeAddr()}
	c.ready = c.ping
	var err error
	if c.dir, err = scratchDir(); err != nil {
		return c, err
	}
	if err := c.chooseWay(options); err != nil {
		return c, err
	}
	return c, c.launch()
}

func (c *ClickHouse) ping() error {
	_, err := c.send("", "SELECT 1")
	return err
}

// writeConfig writes one file that serves as both the server's and the users' configuration. The server will find
// it at path.
func (c *ClickHouse) writeConfig(options ClickHouseOptions, listenHost, path, more string) (string, error) {
	config := fmt.Sprintf(`<clickhouse>
<listen_host>%s</listen_host><tcp_port>%s</tcp_port><http_port>%s</http_port>
<users_config>%s</users_config>
%s
%s
%s
%s
%s
</clickhouse>`, listenHost, portOf(c.Addr), portOf(c.HTTPAddr), escapeXML(path),
		logsXML(options), usersXML(options.Users), clustersXML(options.Clusters), more, options.XML)
	file := filepath.Join(c.dir, "config.xml")
	return file, os.WriteFile(file, []byte(config), 0o600)
}

func usersXML(users []User) string {
	var profiles, accounts strings.Builder
	for _, user := range append([]User{{Name: "default"}}, users...) {
		fmt.Fprintf(&profiles, "<%s>", user.Name)
		for name, value := range user.Settings {
			profiles.WriteString(element(name, value))
		}
		fmt.Fprintf(&profiles, "<constraints>%s</constraints></%s>", user.Constraints, user.Name)

		fmt.Fprintf(&accounts, "<%s>%s%s<networks><ip>::/0</ip></networks>",
			user.Name, element("password", user.Password), element("profile", user.Name))
		if len(user.Grants) > 0 {
			accounts.WriteString("<grants>")
			for _, grant := range user.Grants {
				accounts.WriteString(element("query", grant))
			}
			accounts.WriteString("</grants>")
		}
		fmt.Fprintf(&accounts, "</%s>", user.Name)
	}
	return "<profiles>" + profiles.String() + "</profiles><users>" + accounts.String() + "</users>"
}

func clustersXML(clusters map[string][][]string) string {
	if len(clusters) == 0 {
		return "" // An empty element would hide one in ClickHouseOptions.XML.
	}
	var xml strings.Builder
	for name, shards := range clusters {
		fmt.Fprintf(&xml, "<%s>", name)
		for _, replicas := range shards {
			xml.WriteString("<shard><internal_replication>true</internal_replication>")
			for _, addr := range replicas {
				host, port, _ := strings.Cut(addr, ":")
				xml.WriteString("<replica>" + element("host", host) + element("port", port) + "</replica>")
			}
			xml.WriteString("</shard>")
		}
		fmt.Fprintf(&xml, "</%s>", name)
	}
	return "<remote_servers>" + xml.String() + "</remote_servers>"
}

func element(name, text string) string { return "<" + name + ">" + escapeXML(text) + "</" + name + ">" }

func escapeXML(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
}
