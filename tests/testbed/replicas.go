package testbed

import (
	"cmp"
	_ "embed" // for the launcher's source
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/testcontainers/testcontainers-go"
)

//go:embed launcher/replica.c
var replicaSource []byte

// Replica is a server whose Replicated tables work. Its macros {shard} and {replica} are set.
// From npm it has no ON CLUSTER, no Replicated databases and no asynchronous inserts.
type Replica struct {
	*ClickHouse
	// ToKeeper carries its traffic to Keeper.
	ToKeeper *Proxy
}

// Shard is the replicas of one shard.
type Shard []*Replica

// StartShard starts the replicas of one shard, which are named r1, r2 and so on.
func (k *Keeper) StartShard(t TB, shard string, replicas int, options ClickHouseOptions) Shard {
	t.Helper()
	started := make([]*Replica, replicas)
	for i := range started {
		started[i] = k.StartReplica(t, shard, "r"+strconv.Itoa(i+1), options)
	}
	return started
}

// StartReplica starts one replica.
func (k *Keeper) StartReplica(t TB, shard, name string, options ClickHouseOptions) *Replica {
	t.Helper()
	r := &Replica{ToKeeper: StartProxy(t, k.Addr), ClickHouse: &ClickHouse{
		server: server{name: "ClickHouse", dir: TempDir(t)}, Addr: cmp.Or(options.Addr, FreeAddr()), HTTPAddr: FreeAddr(),
	}}
	r.ready = r.ping
	t.Cleanup(r.remove)
	options.XML += fmt.Sprintf("<macros>%s%s</macros><zookeeper><node><host>127.0.0.1</host><port>%s</port></node>"+
		"<session_timeout_ms>%[4]d</session_timeout_ms><operation_timeout_ms>%[4]d</operation_timeout_ms></zookeeper>",
		element("shard", shard), element("replica", name), portOf(r.ToKeeper.Addr), k.SessionTimeout.Milliseconds())
	must(t, "starting a replica", r.chooseWay(options))
	must(t, "starting a replica", r.launch())
	t.Logf("replica %s of shard %s: %s, at %s", name, shard, r.Way, r.Addr)
	return r
}

func (r *Replica) chooseWay(options ClickHouseOptions) error {
	interserver := "<interserver_http_host>127.0.0.1</interserver_http_host>" + element("interserver_http_port", portOf(FreeAddr())) +
		"<distributed_ddl><path>/clickhouse/task_queue/ddl</path></distributed_ddl>"
	switch {
	case onPath("clickhouse"):
		options.XML += interserver
		return r.useBinary(options)
	case dockerAnswers():
		config, err := r.writeConfig(options, "127.0.0.1", containerConfig, serverLogXML+interserver+element("path", "/var/lib/clickhouse/"))
		r.Way, r.runner = onHostNetwork("server", config)
		return err
	case onPath("npm", "tar", "cc") && runtime.GOOS+"/"+runtime.GOARCH == "linux/amd64":
		// At the second host, the HTTP port serves parts to the other replicas.
		options.XML += "<listen_host>127.0.0.2</listen_host>"
		return r.useLibrary(options, replicaSource, "--http_port="+portOf(r.HTTPAddr))
	}
	return errors.New("there is no way to run it: put clickhouse on PATH, start Docker, or on Linux x86-64 install npm and a C compiler")
}

// onHostNetwork runs a program of ClickHouse's image where it can reach the proxies, and other servers, on loopback.
func onHostNetwork(program, config string) (way string, r runner) {
	image := cmp.Or(os.Getenv(ClickHouseImageVariable), clickHouseImage)
	return "the image " + image, &containerRunner{request: testcontainers.ContainerRequest{
		Image:              image,
		User:               "clickhouse",
		Entrypoint:         []string{"clickhouse", program, "--config-file=" + containerConfig},
		Env:                map[string]string{"CLICKHOUSE_WATCHDOG_ENABLE": "0"},
		Files:              []testcontainers.ContainerFile{containerFile(config, containerConfig)},
		HostConfigModifier: func(host *container.HostConfig) { host.NetworkMode = "host" },
	}}
}

// AwaitActive waits until each of the replica's tables is connected to Keeper.
func (r *Replica) AwaitActive(t TB) {
	t.Helper()
	var idle string
	var err error
	connected := poll(func() bool {
		idle, err = r.send("", "SELECT database, table, is_session_expired, last_queue_update_exception FROM system.replicas WHERE is_readonly OR is_session_expired")
		return err == nil && idle == ""
	})
	if !connected {
		errs, _ := r.send("", "SELECT last_error_time, name, value, left(last_error_message, 300) FROM system.errors ORDER BY last_error_time DESC LIMIT 8")
		t.Fatalf("waited %s in vain for %s to be connected to Keeper (error: %v). Tables that are not:\n%sIts latest errors:\n%s", Patience, r.Addr, err, idle, errs)
	}
}

// Copies is one database on each replica of a shard.
type Copies []*Database

// ReplicatedEngine is the engine of a table of that name, whose path in Keeper is its shard's and database's own.
func ReplicatedEngine(family, table string, more ...string) string {
	return fmt.Sprintf("Replicated%s(%s)", family, strings.Join(append([]string{"'/tables/{shard}/{database}/" + table + "'", "'{replica}'"}, more...), ", "))
}

// Database creates a database on each replica, and runs the statements in it.
func (s Shard) Database(t TB, name string, statements ...string) Copies {
	t.Helper()
	copies := make(Copies, len(s))
	for i, r := range s {
		copies[i] = r.NamedDatabase(t, name)
	}
	copies.Exec(t, statements...)
	return copies
}

// Exec runs the statements on each replica.
func (c Copies) Exec(t TB, statements ...string) {
	t.Helper()
	for _, db := range c {
		db.Exec(t, statements...)
	}
}

// Addrs lists the replicas' native addresses.
func (c Copies) Addrs() []string {
	addrs := make([]string, len(c))
	for i, db := range c {
		addrs[i] = db.Server.Addr
	}
	return addrs
}

// DSN is the value for SLUICE_CLICKHOUSE_DSN that names every replica.
func (c Copies) DSN() string { return c[0].DSNVia(c.Addrs()...) }

// Sync waits until each replica has fetched the tables' parts.
func (c Copies) Sync(t TB, tables ...string) {
	t.Helper()
	for _, db := range c {
		for _, table := range tables {
			Eventually(t, db.Server.Addr+" to have all of "+table, func() bool {
				_, err := db.Try("SYSTEM SYNC REPLICA " + table + " LIGHTWEIGHT")
				return err == nil
			})
		}
	}
}

// AwaitReplicas waits until Keeper shows so many of a table's replicas as active.
func (d *Database) AwaitReplicas(t TB, table string, active int) {
	t.Helper()
	Eventually(t, fmt.Sprint(active, " active replicas of ", table), func() bool {
		got, _ := d.Try("SELECT active_replicas FROM system.replicas WHERE database = currentDatabase() AND table = '" + table + "'")
		return got == fmt.Sprintln(active)
	})
}
