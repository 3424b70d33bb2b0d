package testbed_test

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestCompareTellsALossFromADuplicate(t *testing.T) {
	d := testbed.Compare([]int{1, 2, 3, 3, 5, 9}, []int{7, 3, 2, 2, 5, 0})
	require.Equal(t, testbed.Difference[int]{Lost: []int{1, 3, 9}, Duplicated: []int{2}, Unexpected: []int{0, 7}}, d)
	require.True(t, testbed.Compare([]int{1, 2}, []int{2, 1}).None())
}

func TestProgramCleansUpAfterAFailure(t *testing.T) {
	var out strings.Builder
	code := testbed.Program(&out, func(t testbed.TB) {
		t.Cleanup(func() { t.Logf("cleaned") })
		testbed.RequireSame(t, "events", []int{1}, nil)
		t.Logf("not reached")
	})
	require.Equal(t, 1, code)
	require.Equal(t, "FAILED: events: wanted 1 rows and found 0: 1 lost, from [1]; 0 duplicated; 0 unexpected\ncleaned\n", out.String())
}

func TestClickHouseKeepsItsDataThroughRestarts(t *testing.T) {
	t.Parallel()
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{
		Users:    []testbed.User{{Name: "reader", Password: "a<b", Grants: []string{"GRANT SELECT ON *.*"}}},
		Clusters: map[string][][]string{"pair": {{"127.0.0.1:1"}, {"127.0.0.1:2"}}},
	})
	db := server.Database(t)
	db.Exec(t, "CREATE TABLE t (s String) ENGINE = MergeTree ORDER BY s", `INSERT INTO t VALUES ('a\tb\\n')`)
	db.Exec(t, "CREATE TABLE other (n Int8) ENGINE = MergeTree ORDER BY n")
	for _, end := range []func(testbed.TB){server.Kill, server.Stop} {
		db.Exec(t, "SYSTEM FLUSH LOGS", "INSERT INTO other VALUES (1)")
		end(t)
		_, err := db.Try("SELECT 1")
		require.Error(t, err)
		server.Start(t)
		require.Equal(t, "a\tb\\n", db.Value(t, "SELECT s FROM t"))
	}
	db.Exec(t, "SYSTEM FLUSH LOGS")
	require.Equal(t, []string{"t", "other"}, db.Strings(t, "SELECT table FROM system.part_log WHERE event_type = 'NewPart' AND database != 'system' ORDER BY event_time_microseconds"),
		"the part log keeps what was flushed before a kill, and all that came before an orderly stop")
	require.Positive(t, db.Int(t, "SELECT count() FROM system.query_log WHERE query = 'SELECT s FROM t'"))
	require.Equal(t, []int64{1, 2}, db.Ints(t, "SELECT port FROM system.clusters WHERE cluster = 'pair' ORDER BY shard_num"))
}

func TestTopics(t *testing.T) {
	t.Parallel()
	for name, kafka := range map[string]*testbed.Kafka{"shared": testbed.SharedKafka(t), "fake": testbed.StartFakeKafka(t)} {
		t.Run(name, func(t *testing.T) {
			topic := kafka.Topic(t, 2)
			require.EqualValues(t, 1, topic.Send(t, "a", "b", "c")[2].Offset)
			topic.Grow(t, 3)
			topic.Begin(t, &testbed.Record{Partition: 2}).Abort(t)
			testbed.Eventually(t, "the marker", func() bool { return topic.Ends(t)[2] == 2 })
			group := testbed.Unique("group")
			require.Equal(t, []int64{-1, -1, -1}, topic.Committed(t, group))
			topic.Commit(t, group, 2, 1)
			require.Equal(t, []int64{2, 1, -1}, topic.Committed(t, group))
			topic.Trim(t, 0, 1)
			topic.Recreate(t)
			require.Equal(t, []int64{0, 0, 0}, topic.Ends(t))
		})
	}
}

// echo starts a server that repeats each line, and returns its address and the lines it has had.
func echo(t *testing.T) (string, chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	heard := make(chan string, 10)
	go func() {
		defer close(heard)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			heard <- lines.Text()
			_, _ = io.WriteString(conn, lines.Text()+"\n")
		}
	}()
	return listener.Addr().String(), heard
}

func TestTrapsCutAtEachMoment(t *testing.T) {
	t.Parallel()
	ca := testbed.NewCA(t)
	for moment, want := range map[testbed.Moment]struct{ server, client int }{
		testbed.BeforeRequest: {1, 1}, testbed.BeforeReply: {2, 1}, testbed.BeforeData: {2, 2}, testbed.BeforeDataReply: {3, 2},
	} {
		upstream, heard := echo(t)
		proxy := testbed.StartTLSProxy(t, upstream, ca.ServerTLS(t))
		sprung := proxy.Set(testbed.Trap{Pattern: "query", Skip: 1, At: moment})
		conn, err := tls.Dial("tcp", proxy.Addr, &tls.Config{RootCAs: ca.Pool(), MinVersion: tls.VersionTLS12})
		require.NoError(t, err)
		var server, client int
		replies := bufio.NewScanner(conn)
		for _, line := range []string{"query\n", "query\n", "data\n"} {
			if _, _ = io.WriteString(conn, line); replies.Scan() {
				client++
			}
		}
		<-sprung
		for range heard {
			server++
		}
		require.Equal(t, want, struct{ server, client int }{server, client}, "moment %d", moment)
	}
}
