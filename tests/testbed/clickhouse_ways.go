package testbed

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // for the launcher's source
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/testcontainers/testcontainers-go"
)

const (
	// ClickHouseImageVariable names the image to run under Docker, to test against another release.
	ClickHouseImageVariable = "TESTBED_CLICKHOUSE_IMAGE"

	clickHouseImage = "clickhouse/clickhouse-server:26.7"
	containerConfig = "/etc/testbed.xml"
	// The library of 26.5 cannot listen on a port, so there is no older one to choose.
	libraryVersion = "26.7.3-stable.1"
)

//go:embed launcher/launcher.c
var launcherSource []byte

func (c *ClickHouse) chooseWay(options ClickHouseOptions) error {
	switch {
	case onPath("clickhouse"):
		return c.useBinary(options)
	// In a container, the loopback addresses of other servers lead nowhere.
	case len(options.Clusters) == 0 && dockerAnswers():
		return c.useContainer(options)
	case onPath("npm", "tar", "cc"):
		return c.useLibrary(options, launcherSource)
	}
	return errors.New("there is no way to run it: put clickhouse on PATH, start Docker, or install npm and a C compiler")
}

const serverLogXML = "<logger><level>warning</level><console>true</console></logger>"

func (c *ClickHouse) useBinary(options ClickHouseOptions) error {
	config, err := c.writeConfig(options, "127.0.0.1", filepath.Join(c.dir, "config.xml"),
		serverLogXML+element("path", filepath.Join(c.dir, "data")+"/"))
	c.Way = "the binary on PATH"
	c.runner = &localRunner{command: func() *exec.Cmd {
		cmd := exec.Command("clickhouse", "server", "--config-file="+config)
		cmd.Dir = c.dir
		cmd.Env = append(os.Environ(), "CLICKHOUSE_WATCHDOG_ENABLE=0") // or SIGKILL would reach only the watchdog
		return cmd
	}}
	return err
}

func (c *ClickHouse) useContainer(options ClickHouseOptions) error {
	config, err := c.writeConfig(options, "0.0.0.0", containerConfig, serverLogXML+element("path", "/var/lib/clickhouse/"))
	image := cmp.Or(os.Getenv(ClickHouseImageVariable), clickHouseImage)
	c.Way = "the image " + image
	c.runner = newContainerRunner(testcontainers.ContainerRequest{
		Image:      image,
		User:       "clickhouse",
		Entrypoint: []string{"clickhouse", "server", "--config-file=" + containerConfig},
		Env:        map[string]string{"CLICKHOUSE_WATCHDOG_ENABLE": "0"},
		Files:      []testcontainers.ContainerFile{containerFile(config, containerConfig)},
	}, c.Addr, c.HTTPAddr)
	return err
}

func (c *ClickHouse) useLibrary(options ClickHouseOptions, source []byte, flags ...string) error {
	launcher, err := libraryLauncher(source)
	if err != nil {
		return err
	}
	config, err := c.writeConfig(options, "127.0.0.1", filepath.Join(c.dir, "config.xml"), "")
	data := filepath.Join(c.dir, "data")
	c.Way = "the library " + libraryVersion + " from npm"
	// The library forgets its log tables when it ends, and cannot make them again over their old files. What sluice
	// makes of a restart rests on them, so their rows are carried over, as a server would keep them.
	var restoreLogs string
	c.ready = func() (err error) {
		if restoreLogs == "" && !options.NoLogs {
			restoreLogs, err = c.logRestoration()
			return err
		}
		return c.ping()
	}
	c.runner = &localRunner{drain: c.drainLibrary, command: func() *exec.Cmd {
		setLogsAside(data)
		cmd := exec.Command(launcher, "--interactive", "--disable_suggestion", "--config-file="+config, "--path="+data,
			"--history_file="+filepath.Join(c.dir, "history"), "--query="+restoreLogs+"SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP")
		cmd.Args, cmd.Dir = append(cmd.Args, flags...), c.dir
		return cmd
	}}
	return err
}

// drainLibrary does what a server does on SIGTERM and the library does not: it takes no more work, cancels inserts,
// gives them five seconds to end, and writes out the logs.
func (c *ClickHouse) drainLibrary() error {
	if _, err := c.send("", "SYSTEM STOP LISTEN TCP"); err != nil {
		return err
	}
	began := time.Now()
	poll(func() bool {
		open, err := c.send("", "KILL QUERY WHERE query_kind = 'Insert' ASYNC")
		return err == nil && open == "" || time.Since(began) > 5*time.Second
	})
	_, err := c.send("", "SYSTEM FLUSH LOGS")
	return err
}

// libraryLauncher fetches the library that ClickHouse's makers publish in npm, and links a program against it.
func libraryLauncher(source []byte) (string, error) {
	platform := map[string]string{
		"linux/amd64": "linux-x64-gnu", "linux/arm64": "linux-arm64-gnu",
		"darwin/amd64": "darwin-x64", "darwin/arm64": "darwin-arm64",
	}[runtime.GOOS+"/"+runtime.GOARCH]
	library, err := cached("chdb-"+libraryVersion, func(dir string) error {
		if err := runTool(dir, "npm", "pack", "--silent", "@chdb/lib-"+platform+"@"+libraryVersion); err != nil {
			return err
		}
		archive := filepath.Join(dir, "chdb-lib-"+platform+"-"+libraryVersion+".tgz")
		defer func() { _ = os.Remove(archive) }()
		return runTool(dir, "tar", "-xzf", archive, "--strip-components=1", "package/libchdb.so")
	})
	if err != nil {
		return "", err
	}
	dir, err := cached(fmt.Sprintf("launcher-%s-%.4x", libraryVersion, sha256.Sum256(source)), func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "launcher.c"), source, 0o600); err != nil {
			return err
		}
		return runTool(dir, "cc", "-o", "launcher", "launcher.c", "-L"+library, "-Wl,-rpath,"+library, "-lchdb", "-lutil")
	})
	return filepath.Join(dir, "launcher"), err
}
