package testbed

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// KafkaVariable names a running Apache Kafka for SharedKafka.
	KafkaVariable = "TESTBED_KAFKA"
	// RequireApacheVariable makes a test fail, when it is set, where it would fall back from Apache Kafka to kfake.
	RequireApacheVariable = "TESTBED_REQUIRE_APACHE_KAFKA"
)

// Kafka is a running broker. It creates no topic by itself, starts a group's first rebalance at once, and accepts
// session timeouts from one second.
type Kafka struct {
	server
	// Addr is a PLAINTEXT listener or, for several brokers, a comma-separated list.
	Addr string
	// Listeners are the addresses of KafkaOptions.Listeners, by name.
	Listeners map[string]string
	// Brokers is empty but for StartBrokers.
	Brokers []*Broker

	// clusterID is set for a node that is one of several.
	clusterID string
}

// KafkaOptions set up a broker of a test's own.
type KafkaOptions struct {
	// Properties are added to server.properties.
	Properties map[string]string
	Listeners  []Listener
	// JVMFlags are added to Java's command line.
	JVMFlags []string
	// Files are those that Properties or JVMFlags name. A container gets copies at the same paths.
	Files []string
}

// Listener is a further listener of a broker.
type Listener struct {
	// Name is upper case. Protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
	Name, Protocol string
	// Addr is where it listens, and Advertise where clients are told to go, such as a Proxy to Addr. Both are optional.
	Addr, Advertise string
}

// SharedKafka returns a broker that other tests use at the same time, so keep to your own topics and groups.
func SharedKafka(t TB) *Kafka {
	t.Helper()
	k, err := sharedKafka()
	must(t, "starting Kafka", err)
	t.Logf("Kafka: %s, at %s", k.Way, k.Addr)
	return k
}

var sharedKafka = sync.OnceValues(func() (*Kafka, error) {
	if addr := os.Getenv(KafkaVariable); addr != "" {
		k := &Kafka{server: server{name: "Kafka", Way: "named by " + KafkaVariable, shared: true}, Addr: addr}
		return k, k.ping()
	}
	k, err := startKafka(func(k *Kafka) error { return k.chooseWay(KafkaOptions{}) })
	k.shared = true
	return k, err
})

// StartKafka starts Apache Kafka for this test alone, which may kill, stop and start it. That takes some seconds.
func StartKafka(t TB, options KafkaOptions) *Kafka {
	t.Helper()
	return startOwnKafka(t, func(k *Kafka) error { return k.chooseWay(options) })
}

// StartFakeKafka starts kfake, a broker inside this process, which takes no time.
func StartFakeKafka(t TB, options ...kfake.Opt) *Kafka {
	t.Helper()
	return startOwnKafka(t, func(k *Kafka) error { return k.useFake(options) })
}

func startOwnKafka(t TB, choose func(*Kafka) error) *Kafka {
	t.Helper()
	k, err := startKafka(choose)
	t.Cleanup(k.remove)
	must(t, "starting Kafka", err)
	t.Logf("Kafka: %s, at %s", k.Way, k.Addr)
	return k
}

func startKafka(choose func(*Kafka) error) (*Kafka, error) {
	k := &Kafka{server: server{name: "Kafka"}, Addr: FreeAddr(), Listeners: map[string]string{}}
	k.ready = k.ping
	var err error
	if k.dir, err = scratchDir(); err != nil {
		return k, err
	}
	if err := choose(k); err != nil {
		return k, err
	}
	return k, k.launch()
}

// Fake returns the kfake cluster, for injecting faults, or nil if the broker is Apache Kafka.
func (k *Kafka) Fake() *kfake.Cluster {
	if fake, ok := k.runner.(*fakeRunner); ok {
		return fake.cluster
	}
	return nil
}

func (k *Kafka) ping() error {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(k.Addr, ",")...), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	// Groups are the last thing to work, and the first request for one makes the topic that holds their commits.
	if _, err := kadm.NewClient(client).FetchOffsets(ctx, "testbed"); !errors.Is(err, kerr.GroupIDNotFound) {
		return err
	}
	return nil
}

// Client returns a franz-go client that is closed when the test ends. It sends a record to the partition it names.
func (k *Kafka) Client(t TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(k.Addr, ",")...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.UnknownTopicRetries(-1),
		kgo.RetryTimeout(Patience),
		kgo.DisableClientMetrics(),
	}, options...)...)
	must(t, "making a Kafka client", err)
	t.Cleanup(client.Close)
	return client
}

// Admin returns an admin client that is closed when the test ends.
func (k *Kafka) Admin(t TB) *kadm.Client {
	t.Helper()
	return kadm.NewClient(k.Client(t))
}
