// Command judge has other releases of ClickHouse judge what sluice would send them.
//
// Those releases can be had only as libraries that cannot listen on a port. So a front speaks the protocol
// for each, and the tests that need no second connection to be busy run against that. sluice chooses its
// statements, settings and blocks by what the release itself tells it. Each statement is listed in bin/judge.
// The front runs one at a time and hands a block over as a file, so it shows nothing of fences,
// deadlines, races or replication.
package main

import (
	"errors"
	"flag"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sluice/tests/testbed"
)

// source is where a release comes from, and the cases of tests/values that it cannot be given.
type source struct{ pypi, lacks string }

var releases = map[string]source{
	// It has no Time64 or Geometry, and takes no object in a Dynamic column, which doctor says.
	"24.8":  {"chdb==3.2.0", "times-of-day|debeziums-decimals-and-dates|connect|geo|dynamic"},
	"25.8":  {"chdb==3.7.2", "geo"},
	"26.11": {"chdb-core==26.11.1", ""},
}

// suites are the tests that need no log, no second server and no insert that stays open, by package.
var suites = [][2]string{
	{"./tests/values", "^TestCases$"},
	{"./infra/clickhouse", "ADryRunRefuses|ATransformMatches|ATokenHoldsThrough|ATokenFinishes|AReplayAfterAView|" +
		"ManyWorkersAddOne|TablesOfFormat1|HistoryKeeps|TheStatusView|PlacementChanges|AnUnsafeTable|AReadShows"},
	{"./tests/contract", "RealClickHouse/^(another_worker|of_two|a_state_of|a_history|a_token|a_refused|a_table_shows|a_dry_run|a_letter|a_later|letters_are)"},
	{"./tests/e2e", "AuditFindsPlanted|StatusFollowsAPipelines|DeadLettersAreGrouped|RedriveLoadsEach|DoctorFixMakes|AMessageThatMakesTheServerThrow"},
}

func main() {
	chosen := flag.String("releases", "24.8,25.8,26.11", "the releases to run")
	records := flag.String("records", "bin/judge", "a folder for the statements that each release was sent")
	flag.Parse()
	code := 0
	for name := range strings.SplitSeq(*chosen, ",") {
		commands := [][]string{flag.Args()}
		if flag.NArg() == 0 {
			commands = nil
			for _, suite := range suites {
				commands = append(commands, []string{"go", "test", "-count=1", "-timeout=30m", "-run", suite[1], "-skip", "^TestCases$/^(" + releases[name].lacks + ")$", suite[0]})
			}
		}
		code = max(code, testbed.Program(os.Stdout, func(t testbed.TB) { judge(t, name, *records, commands) }))
	}
	os.Exit(code)
}

// judge runs commands whose shared ClickHouse is the release.
func judge(t testbed.TB, release, records string, commands [][]string) {
	must := func(err error) {
		if err != nil {
			t.Fatalf("%s: %v", release, err)
		}
	}
	if releases[release].pypi == "" {
		t.Fatalf("no package is known for the release %q", release)
	}
	must(os.MkdirAll(records, 0o750))
	record, err := os.Create(filepath.Join(records, release+".sql"))
	must(err)
	defer record.Close()
	f := &front{dir: testbed.TempDir(t), engine: testbed.StartEngine(t, releases[release].pypi), record: record}
	version, err := f.engine.Run("SELECT version()", "RawBLOB")
	must(err)
	if !strings.HasPrefix(string(version), release+".") {
		t.Fatalf("%s holds ClickHouse %s, not %s", releases[release].pypi, version, release)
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

	for _, command := range commands {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env = append(os.Environ(), testbed.ClickHouseVariable+"="+native.Addr().String()+","+web.Addr().String())
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		err = errors.Join(err, cmd.Run())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	t.Logf("ClickHouse %s judged %d statements and %d blocks, which are listed in %s", version, f.statements, f.blocks, record.Name())
	must(err)
}
