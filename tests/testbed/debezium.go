package testbed

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	connectVersion  = "3.9.1"
	debeziumVersion = "3.1.3.Final"
)

// debeziumJars returns the class path of Kafka Connect and Debezium's connectors.
func debeziumJars(t TB) string {
	t.Helper()
	var pom strings.Builder
	add := func(group, version string, artifacts ...string) {
		for _, artifact := range artifacts {
			pom.WriteString("<dependency><groupId>" + group + "</groupId><artifactId>" + artifact + "</artifactId><version>" + version + "</version></dependency>\n")
		}
	}
	add("org.apache.kafka", connectVersion, "connect-runtime", "connect-json")
	add("io.debezium", debeziumVersion, "debezium-connector-postgres", "debezium-connector-mysql", "debezium-connector-mongodb")
	add("org.slf4j", "1.7.36", "slf4j-simple")
	jars, err := mavenLibraries("debezium-"+debeziumVersion,
		"<project><modelVersion>4.0.0</modelVersion><groupId>sluice</groupId><artifactId>testbed</artifactId><version>1</version>\n"+
			"<dependencies>\n"+pom.String()+"</dependencies></project>")
	must(t, "fetching Debezium, which needs Java 17 and Maven", err)
	return jars
}

// Connector is one of Debezium's, in a standalone Kafka Connect. It keeps its offsets
// over a kill, but writes them only every few seconds, so it then sends changes again.
type Connector struct {
	*Process
	command func() *exec.Cmd
}

// StartConnector starts a connector that writes a source's changes as JSON with
// schemas, to topics whose names start with the prefix. Those must exist.
func StartConnector(t TB, k *Kafka, source *Source, prefix string, properties map[string]string) *Connector {
	t.Helper()
	dir, jars := TempDir(t), debeziumJars(t)
	write := func(name string, all ...map[string]string) string {
		merged, text := map[string]string{}, ""
		for _, some := range all {
			maps.Copy(merged, some)
		}
		for key, value := range merged {
			text += key + "=" + value + "\n"
		}
		must(t, "writing "+name, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	worker := write("worker.properties", map[string]string{
		"bootstrap.servers": k.Addr, "listeners": "http://" + FreeAddr(), "plugin.discovery": "service_load",
		"key.converter": converter, "value.converter": converter, "value.converter.replace.null.with.default": "false",
		"offset.storage.file.filename": filepath.Join(dir, "offsets"), "offset.flush.interval.ms": "5000",
		"producer.compression.type": "lz4", "producer.batch.size": "500000", "producer.linger.ms": "20", "producer.metadata.max.age.ms": "1000",
	})
	connector := write("connector.properties", source.properties, map[string]string{
		"name": prefix, "topic.prefix": prefix, "skipped.operations": "none", "poll.interval.ms": "50",
		"schema.history.internal":               "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename": filepath.Join(dir, "history"),
	}, properties)
	c := &Connector{command: func() *exec.Cmd {
		return exec.Command("java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Duser.timezone=UTC", "-Djava.io.tmpdir="+dir,
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars, "org.apache.kafka.connect.cli.ConnectStandalone", worker, connector)
	}}
	c.Process = StartProcess(t, c.command())
	return c
}

// Restart kills the connector, and starts it again.
func (c *Connector) Restart(t TB) {
	t.Helper()
	c.Kill()
	c.Process = StartProcess(t, c.command())
}
