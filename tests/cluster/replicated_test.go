//go:build docker

package cluster

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"
	"github.com/testcontainers/testcontainers-go/wait"

	"sluice/tests/testbed"
)

// replica is a server in a container, with a proxy before its native port.
type replica struct {
	*testbed.Proxy
	t    *testing.T
	http string
}

func (r replica) sql(statement string) []string {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.http, strings.NewReader(statement))
	require.NoError(r.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	require.Equal(r.t, http.StatusOK, response.StatusCode, "%s: %s", statement, body)
	return strings.Fields(string(body))
}

const replicaXML = `<clickhouse>
<zookeeper><node><host>r0</host><port>9181</port></node></zookeeper>
<interserver_http_host>r%[1]d</interserver_http_host>
<macros><shard>1</shard><replica>r%[1]d</replica></macros>
<remote_servers><all><shard><internal_replication>true</internal_replication>
<replica><host>r0</host><port>9000</port></replica>
<replica><host>r1</host><port>9000</port></replica>
<replica><host>r2</host><port>9000</port></replica>
</shard></all></remote_servers>%[2]s
</clickhouse>`

const keeperXML = `<keeper_server><tcp_port>9181</tcp_port><server_id>1</server_id>
<log_storage_path>/var/lib/clickhouse/keeper/log</log_storage_path>
<snapshot_storage_path>/var/lib/clickhouse/keeper/snapshots</snapshot_storage_path>
<raft_configuration><server><id>1</id><hostname>r0</hostname><port>9234</port></server></raft_configuration>
</keeper_server>`

// startReplicas starts one shard of three replicas. The first also runs Keeper.
func startReplicas(t *testing.T) []replica {
	t.Helper()
	net, err := network.New(t.Context())
	require.NoError(t, err)
	testcontainers.CleanupNetwork(t, net)
	var replicas []replica
	for i, keeper := range []string{keeperXML, "", ""} {
		container, err := testcontainers.Run(t.Context(), cmp.Or(os.Getenv(testbed.ClickHouseImageVariable), "clickhouse/clickhouse-server:26.7"),
			network.WithNetwork([]string{fmt.Sprint("r", i)}, net),
			testcontainers.WithExposedPorts("9000/tcp", "8123/tcp"),
			testcontainers.WithEnv(map[string]string{"CLICKHOUSE_SKIP_USER_SETUP": "1"}),
			testcontainers.WithFiles(testcontainers.ContainerFile{
				Reader: strings.NewReader(fmt.Sprintf(replicaXML, i, keeper)), ContainerFilePath: "/etc/clickhouse-server/config.d/cluster.xml", FileMode: 0o644,
			}),
			testcontainers.WithWaitStrategy(wait.ForHTTP("/ping").WithPort("8123/tcp")))
		testcontainers.CleanupContainer(t, container)
		require.NoError(t, err)
		native, err := container.PortEndpoint(t.Context(), "9000/tcp", "")
		require.NoError(t, err)
		web, err := container.PortEndpoint(t.Context(), "8123/tcp", "http")
		require.NoError(t, err)
		replicas = append(replicas, replica{testbed.StartProxy(t, native), t, web})
	}
	return replicas
}

func TestReplicatedTables(t *testing.T) {
	replicas := startReplicas(t)
	for name, statements := range map[string][]string{
		"atomic": {
			"CREATE DATABASE atomic ON CLUSTER all",
			"CREATE TABLE atomic.events ON CLUSTER all (id Int64) ENGINE = ReplicatedMergeTree('/tables/{shard}/events', '{replica}') PARTITION BY id % 2 ORDER BY id",
			"CREATE TABLE atomic.copies ON CLUSTER all (id Int64) ENGINE = ReplicatedMergeTree('/tables/{shard}/copies', '{replica}') ORDER BY id",
			"CREATE MATERIALIZED VIEW atomic.copy ON CLUSTER all TO atomic.copies AS SELECT id FROM atomic.events",
		},
		"replicated": {
			"CREATE DATABASE replicated ON CLUSTER all ENGINE = Replicated('/databases/replicated', '{shard}', '{replica}')",
			"CREATE TABLE replicated.events (id Int64) ENGINE = ReplicatedMergeTree PARTITION BY id % 2 ORDER BY id",
			"CREATE TABLE replicated.copies (id Int64) ENGINE = ReplicatedMergeTree ORDER BY id",
			"CREATE MATERIALIZED VIEW replicated.copy TO replicated.copies AS SELECT id FROM replicated.events",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, statement := range statements {
				replicas[0].sql(statement)
			}
			loadThroughFailures(t, replicas, name)
		})
	}
}

func loadThroughFailures(t *testing.T, replicas []replica, database string) {
	t.Helper()
	dsn := func(a, b, c int) testbed.Settings {
		return testbed.Settings{"CLICKHOUSE_DSN": "clickhouse://" + replicas[a].Addr + "," + replicas[b].Addr + "," + replicas[c].Addr + "/" + database}
	}
	r := newRig(t, dsn(0, 1, 2))
	r.sluice(0, nil, "doctor", "--fix")
	for _, each := range replicas {
		require.Equal(t, []string{"3", "3", "3"}, each.sql("SELECT total_replicas FROM system.replicas WHERE table LIKE 'sluice%' AND database = '"+database+"'"))
	}

	// The replica that took a block is lost before it answers, and another must know the token.
	down := replicas[0].Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply, Do: replicas[0].Refuse})
	r.send(20)
	r.sluice(0, nil, "run")
	<-down
	replicas[0].Restore()

	// Workers that prefer different replicas swap against each other.
	workers := []*testbed.Process{testbed.StartSluice(t, r.settings.With(dsn(1, 2, 0))), testbed.StartSluice(t, r.settings.With(dsn(2, 0, 1)))}
	for i := range 30 {
		r.send(20)
		replicas[i%3].Cut()
		workers[0].Await(t, "a lag of 0", r.caughtUp)
	}
	for _, worker := range workers {
		require.Equal(t, 0, worker.Stop(t).Code)
	}

	// A replica that has fetched nothing must not show an old state.
	replicas[2].sql("SYSTEM STOP FETCHES " + database + ".sluice_offsets")
	r.send(20)
	r.sluice(0, nil, "run")
	r.sluice(0, dsn(2, 0, 1).With(testbed.Settings{"CLICKHOUSE_TIMEOUT": "2s"}), "run")
	replicas[2].sql("SYSTEM START FETCHES " + database + ".sluice_offsets")

	want := strings.Fields(strings.Trim(fmt.Sprint(r.ids), "[]"))
	for _, each := range replicas {
		for _, table := range []string{database + ".events", database + ".copies"} {
			each.sql("SYSTEM SYNC REPLICA " + table)
			testbed.RequireSame(t, table, want, each.sql("SELECT id FROM "+table))
		}
	}
}
