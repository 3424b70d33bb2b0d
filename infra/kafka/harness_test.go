package kafka

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// TestMain runs many tests at once, as they mostly wait.
func TestMain(m *testing.M) {
	flag.Parse()
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	m.Run()
}

func open(t testing.TB, cfg Config) *Client {
	t.Helper()
	c, err := Open(cfg, testbed.Unique("test"), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func at(k *testbed.Kafka) Config { return Config{Brokers: []string{k.Addr}} }

func keysOf(topic *testbed.Topic) []offsets.Key {
	var keys []offsets.Key
	for p := range topic.Partitions {
		keys = append(keys, offsets.Key{Topic: topic.Name, Partition: int32(p)})
	}
	return keys
}

func numbered(first, end int) []string {
	var out []string
	for i := first; i < end; i++ {
		out = append(out, fmt.Sprint(i))
	}
	return out
}

func valuesOf(records []coerce.Record) []string {
	var out []string
	for _, r := range records {
		out = append(out, string(r.Value))
	}
	return out
}

func requireType[E error](t testing.TB, err error, contains string) {
	t.Helper()
	require.ErrorAs(t, err, new(E))
	require.ErrorContains(t, err, contains)
}

func isAway(err error) bool { return errors.As(err, new(*handler.AwayError)) }

// worker polls a consumer, and keeps all that it was given.
type worker struct {
	handler.Consumer
	t          testing.TB
	limit      handler.Limit
	rebalances int
	owned      []offsets.Key
	revoked    []offsets.Key
	records    map[offsets.Key][]coerce.Record
	positions  map[offsets.Key]handler.Position
	gone       []handler.GoneError
}

func join(t testing.TB, c *Client, group string, topics ...string) *worker {
	t.Helper()
	consumer, err := c.Join(group, topics)
	require.NoError(t, err)
	t.Cleanup(func() { _ = consumer.Close() })
	return &worker{
		Consumer: consumer, t: t, limit: handler.Limit{Records: 10000, Bytes: 1 << 30, Wait: 20 * time.Millisecond},
		records: map[offsets.Key][]coerce.Record{}, positions: map[offsets.Key]handler.Position{},
	}
}

// alone joins a new group, and waits until it owns the whole topic.
func alone(t testing.TB, c *Client, topic *testbed.Topic) *worker {
	t.Helper()
	w := join(t, c, testbed.Unique("group"), topic.Name)
	w.until("the assignment", func() bool { return len(w.owned) == topic.Partitions })
	return w
}

func (w *worker) try() error {
	polled, err := w.Poll(w.limit)
	if polled.Rebalanced {
		w.rebalances++
		w.owned, w.revoked = slices.Clone(polled.Owned), append(w.revoked, polled.Revoked...)
	}
	for _, run := range polled.Runs {
		require.Contains(w.t, w.owned, run.Key)
		w.positions[run.Key] = run.Position
		for _, r := range run.Records {
			w.records[run.Key] = append(w.records[run.Key], r.Clone())
		}
	}
	w.gone = append(w.gone, polled.Gone...)
	return err
}

func (w *worker) poll() {
	w.t.Helper()
	if err := w.try(); !isAway(err) {
		require.NoError(w.t, err)
	}
}

func (w *worker) until(what string, done func() bool) {
	w.t.Helper()
	for start := time.Now(); !done(); w.poll() {
		require.Less(w.t, time.Since(start), testbed.Patience, "waiting for %s", what)
	}
}

func (w *worker) pollFor(d time.Duration) {
	w.t.Helper()
	start := time.Now()
	w.until("time to pass", func() bool { return time.Since(start) > d })
}

// failure polls until there is an error that is no outage.
func (w *worker) failure() error {
	w.t.Helper()
	for start := time.Now(); ; {
		if err := w.try(); err != nil && !isAway(err) {
			return err
		}
		require.Less(w.t, time.Since(start), testbed.Patience, "waiting for an error")
	}
}

// fetch starts partitions at an offset, and forgets what they gave before.
func (w *worker) fetch(offset int64, keys ...offsets.Key) {
	w.t.Helper()
	var from []handler.Position
	for _, key := range keys {
		from = append(from, handler.Position{Key: key, Offset: offset, Epoch: offsets.NoEpoch})
		delete(w.records, key)
		delete(w.positions, key)
	}
	require.NoError(w.t, w.Fetch(from))
}

func (w *worker) reach(key offsets.Key, offset int64) {
	w.t.Helper()
	w.until(fmt.Sprint(key, " to reach ", offset), func() bool { return w.positions[key].Offset >= offset })
}

func portOf(t testing.TB, addr string) int {
	t.Helper()
	parsed, err := netip.ParseAddrPort(addr)
	require.NoError(t, err)
	return int(parsed.Port())
}
