// Command judge has other releases of ClickHouse judge what sluice would send them.
//
// Those releases can be had only as libraries that cannot listen on a port. So a front speaks the protocol
// for each, and the tests that need no second connection to be busy run against that. sluice chooses its
// statements, settings and blocks by what the release itself tells it.
package main

import (
	"flag"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sluice/tests/testbed"
)

// packages holds the package of PyPI that has each release.
var packages = map[string]string{"24.8": "chdb==3.2.0", "25.8": "chdb==3.7.2", "26.11": "chdb-core==26.11.1"}

func main() {
	releases := flag.String("releases", "24.8,25.8,26.11", "the releases to run")
	records := flag.String("records", "bin/judge", "a folder for the statements that each release was sent")
	flag.Parse()
	command := flag.Args()
	if len(command) == 0 {
		command = []string{"go", "test", "-count=1", "-tags", "releases", "./tests/judge"}
	}
	code := 0
	for release := range strings.SplitSeq(*releases, ",") {
		code = max(code, testbed.Program(os.Stdout, func(t testbed.TB) { judge(t, release, *records, command) }))
	}
	os.Exit(code)
}

// judge runs a command whose shared ClickHouse is the release.
func judge(t testbed.TB, release, records string, command []string) {
	must := func(err error) {
		if err != nil {
			t.Fatalf("%s: %v", release, err)
		}
	}
	if packages[release] == "" {
		t.Fatalf("no package is known for the release %q", release)
	}
	must(os.MkdirAll(records, 0o750))
	record, err := os.Create(filepath.Join(records, release+".sql"))
	must(err)
	defer record.Close()
	f := &front{dir: testbed.TempDir(t), engine: testbed.StartEngine(t, packages[release]), record: record}
	version, err := f.engine.Run("SELECT version()", "RawBLOB")
	must(err)
	if !strings.HasPrefix(string(version), release+".") {
		t.Fatalf("%s holds ClickHouse %s, not %s", packages[release], version, release)
	}

	native, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer native.Close()
	web, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer web.Close()
	go func() { _ = http.Serve(web, f) }()
	go func() {
		for conn, err := native.Accept(); err == nil; conn, err = native.Accept() {
			go func() {
				defer conn.Close()
				_ = f.serve(conn)
			}()
		}
	}()

	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), testbed.ClickHouseVariable+"="+native.Addr().String()+","+web.Addr().String())
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	err = cmd.Run()
	f.mu.Lock()
	defer f.mu.Unlock()
	t.Logf("ClickHouse %s judged %d statements and %d blocks, which are listed in %s", version, f.statements, f.blocks, record.Name())
	must(err)
}
