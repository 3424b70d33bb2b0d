package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const mirrorVersion = "3.9.1"

const mirrorPOM = `<project>
<modelVersion>4.0.0</modelVersion><groupId>sluice</groupId><artifactId>testbed</artifactId><version>1</version>
<dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>connect-mirror</artifactId><version>` + mirrorVersion + `</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies>
</project>`

// StartMirrorMaker runs MirrorMaker 2's source connector, which copies a topic to alias.topic in the target.
// It needs Java and Maven.
func StartMirrorMaker(t TB, source, target *Kafka, alias, topic string) *Process {
	t.Helper()
	jars, err := mavenLibraries("mirror-maker-"+mirrorVersion, mirrorPOM)
	must(t, "fetching MirrorMaker", err)
	dir := TempDir(t)
	write := func(name string, lines ...string) string {
		must(t, "writing "+name, os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
		return filepath.Join(dir, name)
	}
	const converter = "org.apache.kafka.connect.converters.ByteArrayConverter"
	worker := write("worker.properties", "bootstrap.servers="+target.Addr, "listeners=http://"+FreeAddr(), "plugin.discovery=service_load",
		"key.converter="+converter, "value.converter="+converter, "offset.storage.file.filename="+filepath.Join(dir, "offsets"))
	connector := write("mirror.properties", "name=mirror", "connector.class=org.apache.kafka.connect.mirror.MirrorSourceConnector",
		"source.cluster.alias="+alias, "target.cluster.alias=target", "topics="+topic,
		"source.cluster.bootstrap.servers="+source.Addr, "target.cluster.bootstrap.servers="+target.Addr,
		"replication.factor=1", "offset-syncs.topic.replication.factor=1", "offset-syncs.topic.location=target", "sync.topic.acls.enabled=false")
	return StartProcess(t, exec.Command("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.io.tmpdir="+dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars, "org.apache.kafka.connect.cli.ConnectStandalone", worker, connector))
}
