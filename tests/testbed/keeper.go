package testbed

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Keeper is the coordinator of replicas: ClickHouse Keeper, or else Apache ZooKeeper.
type Keeper struct {
	server
	Addr string
	// SessionTimeout is how long Keeper takes to notice that a replica has died.
	SessionTimeout time.Duration
}

// StartKeeper starts a Keeper for this test alone.
func StartKeeper(t TB) *Keeper {
	t.Helper()
	k := &Keeper{server: server{name: "Keeper"}, Addr: FreeAddr(), SessionTimeout: 4 * time.Second}
	k.ready, k.dir = k.ping, TempDir(t)
	t.Cleanup(k.remove)
	must(t, "starting Keeper", k.chooseWay())
	must(t, "starting Keeper", k.launch())
	t.Logf("Keeper: %s, at %s", k.Way, k.Addr)
	return k
}

// ping asks whether the server takes writes.
func (k *Keeper) ping() error {
	conn, err := net.DialTimeout("tcp", k.Addr, time.Second)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	_, _ = conn.Write([]byte("isro"))
	answer, _ := io.ReadAll(conn)
	if string(answer) != "rw" {
		return fmt.Errorf("it answers %q", answer)
	}
	return nil
}

func (k *Keeper) chooseWay() error {
	switch {
	case onPath("clickhouse"):
		config, err := k.writeConfig(k.dir)
		k.Way = "the binary on PATH"
		k.runner = &localRunner{command: func() *exec.Cmd { return exec.Command("clickhouse", "keeper", "--config-file="+config) }}
		return err
	case dockerAnswers():
		config, err := k.writeConfig("/var/lib/clickhouse")
		k.Way, k.runner = onHostNetwork("keeper", config)
		return err
	case onPath("java", "mvn"):
		return k.useZooKeeper()
	}
	return errors.New("there is no way to run it: put clickhouse on PATH, start Docker, or install Java and Maven")
}

func (k *Keeper) writeConfig(data string) (string, error) {
	config := fmt.Sprintf(`<clickhouse>%s<listen_host>127.0.0.1</listen_host><interserver_listen_host>127.0.0.1</interserver_listen_host>
<keeper_server><tcp_port>%s</tcp_port><server_id>1</server_id>%s
<coordination_settings><min_session_timeout_ms>1000</min_session_timeout_ms></coordination_settings>
<raft_configuration><server><id>1</id><hostname>127.0.0.1</hostname><port>%s</port></server></raft_configuration>
</keeper_server></clickhouse>`, serverLogXML, portOf(k.Addr), element("storage_path", filepath.Join(data, "keeper")), portOf(FreeAddr()))
	file := filepath.Join(k.dir, "config.xml")
	return file, os.WriteFile(file, []byte(config), 0o600)
}

const (
	zooKeeperVersion = "3.9.3"
	zooKeeperPOM     = `<project>
<modelVersion>4.0.0</modelVersion><groupId>sluice</groupId><artifactId>testbed</artifactId><version>1</version>
<dependencies>
<dependency><groupId>org.apache.zookeeper</groupId><artifactId>zookeeper</artifactId><version>` + zooKeeperVersion + `</version>
<exclusions><exclusion><groupId>ch.qos.logback</groupId><artifactId>*</artifactId></exclusion></exclusions></dependency>
<dependency><groupId>io.dropwizard.metrics</groupId><artifactId>metrics-core</artifactId><version>4.1.12.1</version></dependency>
<dependency><groupId>org.xerial.snappy</groupId><artifactId>snappy-java</artifactId><version>1.1.10.5</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies>
</project>`
)

func (k *Keeper) useZooKeeper() error {
	libs, err := mavenLibraries("zookeeper-"+zooKeeperVersion, zooKeeperPOM)
	if err != nil {
		return err
	}
	k.Way = "Apache ZooKeeper " + zooKeeperVersion + " from Maven"
	config := filepath.Join(k.dir, "zoo.cfg")
	k.runner = &localRunner{command: func() *exec.Cmd {
		return exec.Command("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", libs, "org.apache.zookeeper.server.ZooKeeperServerMain", config)
	}}
	// No test cuts the power, so nothing needs to wait for the disk.
	return os.WriteFile(config, fmt.Appendf(nil, "tickTime=500\nmaxSessionTimeout=60000\nclientPortAddress=127.0.0.1\nclientPort=%s\ndataDir=%s\n"+
		"admin.enableServer=false\n4lw.commands.whitelist=isro\nforceSync=no\npreAllocSize=4096\n", portOf(k.Addr), filepath.Join(k.dir, "data")), 0o600)
}
