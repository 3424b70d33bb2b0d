package testbed

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Source is a database server for Debezium to follow. It has a database named shop.
type Source struct {
	// properties are a connector's, for this server.
	properties map[string]string
	client     func() *exec.Cmd
}

// Try runs a script, and returns what its queries give: a line for each row, with tabs
// between values. For MongoDB, each line is a command, and gives a line of JSON.
func (s *Source) Try(script string) (string, error) {
	var complaints bytes.Buffer
	cmd := s.client()
	cmd.Stdin, cmd.Stderr = strings.NewReader(script), &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd.Path, err, tail(string(output)+complaints.String()))
	}
	return string(output), nil
}

// Run is Try for a script that must work.
func (s *Source) Run(t TB, script string) string {
	t.Helper()
	output, err := s.Try(script)
	must(t, "running a script", err)
	return output
}

// start runs the server until the test ends, and waits until it has taken a first script.
func (s *Source) start(t TB, server *exec.Cmd, first string) *Source {
	t.Helper()
	StartProcess(t, server).Await(t, "the database to answer", func() bool {
		_, err := s.Try(first)
		return err == nil
	})
	return s
}

// StartPostgreSQL starts the server that pg_config knows of.
func StartPostgreSQL(t TB) *Source {
	t.Helper()
	bin, err := exec.Command("pg_config", "--bindir").Output()
	must(t, "finding PostgreSQL", err)
	dir, port := TempDir(t), portOf(FreeAddr())
	program := func(name string, args ...string) *exec.Cmd {
		args = slices.Insert(args, 0, filepath.Join(strings.TrimSpace(string(bin)), name))
		// The server refuses to run as root.
		if os.Geteuid() == 0 {
			const nobody = 65534
			must(t, "handing over a folder", os.Chown(dir, nobody, nobody))
			args = slices.Insert(args, 0, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=keep")
		}
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = dir
		return cmd
	}
	must(t, "running initdb", runTool(dir, "env", program("initdb", "-D", "data", "-U", "shop", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").Args...))
	database := "postgres"
	s := &Source{
		properties: map[string]string{
			"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput",
			"database.hostname": "127.0.0.1", "database.port": port, "database.user": "shop", "database.dbname": "shop",
		},
		client: func() *exec.Cmd {
			return exec.Command("psql", "-XqAt", "-F", "\t", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-p", port, "-U", "shop", database)
		},
	}
	s.start(t, program("postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c", "wal_level=logical", "-c", "timezone=UTC"), "CREATE DATABASE shop")
	database = "shop"
	return s
}

// StartMySQL starts the mysqld on PATH.
func StartMySQL(t TB) *Source {
	t.Helper()
	dir, port := TempDir(t), portOf(FreeAddr())
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir, "--innodb-redo-log-capacity=64M"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	must(t, "initialising MySQL", runTool(dir, "mysqld", slices.Concat(common, []string{"--initialize-insecure"})...))
	s := &Source{
		properties: map[string]string{
			"connector.class": "io.debezium.connector.mysql.MySqlConnector", "database.server.id": "2", "include.schema.changes": "false",
			"database.hostname": "127.0.0.1", "database.port": port, "database.user": "root", "database.password": "",
			"bigint.unsigned.handling.mode": "precise", "enable.time.adjuster": "false",
		},
		client: func() *exec.Cmd {
			return exec.Command("mysql", "--no-defaults", "-BNr", "--default-character-set=utf8mb4", "-h", "127.0.0.1", "-P", port, "-u", "root")
		},
	}
	// A small binlog makes a run cross from one file to the next.
	return s.start(t, exec.Command("mysqld", slices.Concat(common, []string{
		"--bind-address=127.0.0.1", "--port=" + port, "--socket=" + filepath.Join(dir, "socket"), "--mysqlx=OFF", "--performance-schema=OFF",
		"--character-set-server=utf8mb4", "--collation-server=utf8mb4_bin",
		"--default-time-zone=+00:00", "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0", "--max-binlog-size=256K",
	})...), "CREATE DATABASE shop")
}

// mongoClient stands in for the shell, which MongoDB's server does not come with.
const mongoClient = `import com.mongodb.client.*;
import java.io.*;
import org.bson.*;

class Client {
  public static void main(String[] args) throws IOException {
    try (MongoClient client = MongoClients.create(args[0])) {
      BufferedReader in = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
      PrintStream out = new PrintStream(System.out, true, "UTF-8");
      for (String line; (line = in.readLine()) != null; ) {
        Document reply = client.getDatabase(line.contains("replSet") ? "admin" : "shop").runCommand(BsonDocument.parse(line));
        if (reply.containsKey("writeErrors")) throw new IOException(reply.toJson());
        out.println(reply.toJson());
      }
    }
  }
}`

// StartMongoDB starts the mongod on PATH, as a replica set of one.
func StartMongoDB(t TB) *Source {
	t.Helper()
	dir, addr, jars := TempDir(t), FreeAddr(), debeziumJars(t)
	must(t, "writing a client", os.WriteFile(filepath.Join(dir, "Client.java"), []byte(mongoClient), 0o600))
	must(t, "compiling a client", runTool(dir, "javac", "-proc:none", "-cp", jars, "Client.java"))
	s := &Source{
		properties: map[string]string{
			"connector.class": "io.debezium.connector.mongodb.MongoDbConnector", "mongodb.connection.string": "mongodb://" + addr + "/?replicaSet=shop",
			"capture.mode.full.update.type": "post_image",
		},
		client: func() *exec.Cmd {
			return exec.Command("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
				"-cp", dir+string(os.PathListSeparator)+jars, "Client", "mongodb://"+addr+"/?directConnection=true")
		},
	}
	host, port, _ := net.SplitHostPort(addr)
	s.start(t, exec.Command("mongod", "--dbpath", dir, "--bind_ip", host, "--port", port, "--nounixsocket", "--replSet", "shop", "--wiredTigerCacheSizeGB", "0.25", "--quiet"),
		`{"replSetInitiate": {"_id": "shop", "members": [{"_id": 0, "host": "`+addr+`"}]}}`)
	Eventually(t, "MongoDB to elect itself", func() bool { return strings.Contains(s.Run(t, `{"hello": 1}`), `"isWritablePrimary": true`) })
	return s
}
