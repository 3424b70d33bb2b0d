package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/testcontainers/testcontainers-go"
	"github.com/twmb/franz-go/pkg/kfake"
)

const kafkaVersion = "4.1.1"

func (k *Kafka) chooseWay(options KafkaOptions) error {
	switch {
	case dockerAnswers():
		return k.useContainer(options)
	case onPath("java", "mvn"):
		return k.useJava(options)
	case os.Getenv(RequireApacheVariable) != "" || len(options.Properties)+len(options.Listeners) > 0:
		return errors.New("this test needs Apache Kafka: start Docker, or install Java 17 or later and Maven")
	}
	return k.useFake(nil)
}

// writeProperties writes server.properties for one node that is both broker and controller.
func (k *Kafka) writeProperties(options KafkaOptions, listenHost, dataDir string) (string, error) {
	controller := FreeAddr()
	listeners := []string{"CONTROLLER://" + controller}
	protocols := []string{"CONTROLLER:PLAINTEXT"}
	var advertised []string
	for _, l := range append([]Listener{{Name: "PLAINTEXT", Addr: k.Addr}}, options.Listeners...) {
		addr := cmp.Or(l.Addr, FreeAddr())
		k.Listeners[l.Name] = addr
		listeners = append(listeners, l.Name+"://"+listenHost+":"+portOf(addr))
		protocols = append(protocols, l.Name+":"+cmp.Or(l.Protocol, "PLAINTEXT"))
		advertised = append(advertised, l.Name+"://"+cmp.Or(l.Advertise, addr))
	}
	// Of two lines with one key, the later counts.
	lines := []string{
		smallBroker,
		"controller.quorum.voters=1@" + controller,
		"listeners=" + strings.Join(listeners, ","),
		"advertised.listeners=" + strings.Join(advertised, ","),
		"listener.security.protocol.map=" + strings.Join(protocols, ","),
		"log.dirs=" + dataDir,
	}
	for name, value := range options.Properties {
		lines = append(lines, name+"="+strings.NewReplacer(`\`, `\\`, "\n", `\n`).Replace(value))
	}
	file := filepath.Join(k.dir, "server.properties")
	return file, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

const smallBroker = `process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.heartbeat.interval.ms=300
group.consumer.heartbeat.interval.ms=300
group.consumer.min.session.timeout.ms=6000
group.consumer.session.timeout.ms=10000
log.retention.ms=-1
log.index.size.max.bytes=1048576
log.cleaner.dedupe.buffer.size=4194304
log.cleaner.backoff.ms=1000
num.network.threads=2
num.io.threads=2
background.threads=2`

func clusterID() string { return Unique("testbed-cluster")[:22] }

func (k *Kafka) useContainer(options KafkaOptions) error {
	const path = "/tmp/testbed.properties"
	properties, err := k.writeProperties(options, "0.0.0.0", "/tmp/testbed-data")
	files := []testcontainers.ContainerFile{containerFile(properties, path)}
	for _, file := range options.Files {
		files = append(files, containerFile(file, file))
	}
	image := "apache/kafka:" + kafkaVersion
	k.Way = "the image " + image
	request := testcontainers.ContainerRequest{
		Image:      image,
		Entrypoint: []string{"sh", "-c"},
		Cmd: []string{fmt.Sprintf("/opt/kafka/bin/kafka-storage.sh format --ignore-formatted -t %s -c %s && "+
			"exec /opt/kafka/bin/kafka-server-start.sh %[2]s", cmp.Or(k.clusterID, clusterID()), path)},
		Env:   map[string]string{"KAFKA_OPTS": strings.Join(options.JVMFlags, " ")},
		Files: files,
	}
	if k.clusterID == "" {
		k.runner = newContainerRunner(request, slices.Collect(maps.Values(k.Listeners))...)
		return err
	}
	// The nodes of a cluster reach each other through proxies on the host's loopback.
	request.HostConfigModifier = func(host *container.HostConfig) { host.NetworkMode = "host" }
	k.runner = &containerRunner{request: request}
	return err
}

const kafkaPOM = `<project>
<modelVersion>4.0.0</modelVersion><groupId>sluice</groupId><artifactId>testbed</artifactId><version>1</version>
<dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>` + kafkaVersion + `</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies>
</project>`

func (k *Kafka) useJava(options KafkaOptions) error {
	home, err := cached("kafka-"+kafkaVersion, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(kafkaPOM), 0o600); err != nil {
			return err
		}
		return runTool(dir, "mvn", "--batch-mode", "--quiet", "-DincludeScope=runtime", "-DoutputDirectory=libs",
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
	})
	if err != nil {
		return err
	}
	properties, err := k.writeProperties(options, "127.0.0.1", filepath.Join(k.dir, "data"))
	if err != nil {
		return err
	}
	// The quick compiler and the serial collector cut the CPU that a short-lived broker takes.
	java := slices.Concat([]string{
		"-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Djava.io.tmpdir=" + k.dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(home, "libs", "*"),
	}, options.JVMFlags)
	k.Way = "Apache Kafka " + kafkaVersion + " from Maven"
	k.runner = &localRunner{command: func() *exec.Cmd {
		return exec.Command("java", slices.Concat(java, []string{"kafka.Kafka", properties})...)
	}}
	return runTool(k.dir, "java", slices.Concat(java, []string{"kafka.tools.StorageTool", "format", "-t", cmp.Or(k.clusterID, clusterID()), "-c", properties})...)
}

func (k *Kafka) useFake(options []kfake.Opt) error {
	port, err := strconv.Atoi(portOf(k.Addr))
	k.Way = "kfake"
	k.runner = &fakeRunner{options: append([]kfake.Opt{
		kfake.Ports(port), kfake.ClusterID(clusterID()), kfake.DataDir(k.dir), kfake.GroupMinSessionTimeout(time.Second),
	}, options...)}
	k.ready = func() error { return nil } // it listens once started, and may want TLS or SASL
	return err
}

// fakeRunner runs kfake, which has only one way to end.
type fakeRunner struct {
	options []kfake.Opt
	cluster *kfake.Cluster
}

func (r *fakeRunner) start() (err error) {
	r.cluster, err = kfake.NewCluster(r.options...)
	return err
}

func (r *fakeRunner) stop() error {
	r.remove()
	return nil
}

func (r *fakeRunner) kill() error { return r.stop() }

func (r *fakeRunner) failure() error { return nil }

func (r *fakeRunner) remove() {
	if r.cluster != nil {
		r.cluster.Close()
		r.cluster = nil
	}
}
