package testbed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const controllerID = 100

// Broker is one of a cluster's brokers. It can be killed, stopped, frozen and cut off.
type Broker struct {
	*server
	ID int32
	// Proxy carries all that reaches the broker, and uplink what it says to the controller.
	Proxy  *Proxy
	uplink *Proxy
}

// CutOff holds the broker's traffic with clients, with its followers and with the controller, until Reconnect.
func (b *Broker) CutOff() {
	b.Proxy.Stall()
	b.uplink.Stall()
}

// Reconnect ends CutOff.
func (b *Broker) Reconnect() {
	b.Proxy.Restore()
	b.uplink.Restore()
}

// StartBrokers starts a controller and that many brokers of Apache Kafka, for this test alone. The result's Addr lists
// them all. Its topics have up to three replicas, and a silent broker is given up after 5 s.
func StartBrokers(t TB, count int, properties map[string]string) *Kafka {
	t.Helper()
	k := &Kafka{server: server{name: "Kafka"}}
	id, controller := clusterID(), FreeAddr()
	replicas := strconv.Itoa(min(count, 3))
	var nodes []*Kafka
	var starting errgroup.Group
	start := func(addr string, own map[string]string, ready func() error) *server {
		all := map[string]string{
			"broker.session.timeout.ms": "5000", "broker.heartbeat.interval.ms": "500", "auto.leader.rebalance.enable": "false",
			"offsets.topic.replication.factor": replicas, "transaction.state.log.replication.factor": replicas, "offsets.topic.num.partitions": "3",
		}
		maps.Copy(all, properties)
		maps.Copy(all, own)
		node := &Kafka{server: server{name: "Kafka", ready: ready, dir: TempDir(t)}, Addr: addr, Listeners: map[string]string{}, clusterID: id}
		t.Cleanup(node.remove)
		nodes = append(nodes, node)
		starting.Go(func() error {
			if err := node.chooseWay(KafkaOptions{Properties: all, JVMFlags: []string{"-Xmx512m"}}); err != nil {
				return err
			}
			return node.launch()
		})
		return &node.server
	}
	start(controller, map[string]string{
		"process.roles": "controller", "node.id": strconv.Itoa(controllerID), "controller.quorum.voters": fmt.Sprint(controllerID, "@", controller),
		"listeners": "CONTROLLER://" + controller, "advertised.listeners": "CONTROLLER://" + controller,
	}, func() error { return nil })
	var addrs []string
	for i := range count {
		addr := FreeAddr()
		b := &Broker{ID: int32(i + 1), Proxy: StartProxy(t, addr), uplink: StartProxy(t, controller)}
		b.server = start(addr, map[string]string{
			"process.roles": "broker", "node.id": fmt.Sprint(b.ID), "controller.quorum.voters": fmt.Sprint(controllerID, "@", b.uplink.Addr),
			"listeners": "PLAINTEXT://" + addr, "advertised.listeners": "PLAINTEXT://" + b.Proxy.Addr,
		}, func() error { return b.listsItself() })
		k.Brokers, addrs = append(k.Brokers, b), append(addrs, b.Proxy.Addr)
	}
	must(t, "starting the brokers", starting.Wait())
	k.Addr, k.Way = strings.Join(addrs, ","), nodes[0].Way
	Eventually(t, "the brokers to serve groups", func() bool { return k.ping() == nil })
	t.Logf("Kafka: a controller and %d brokers of %s, at %s", count, k.Way, k.Addr)
	return k
}

// metadata asks this very broker about the cluster and some topics.
func (b *Broker) metadata(topics ...string) (*kmsg.MetadataResponse, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Proxy.Addr), kgo.DisableClientMetrics())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return request.RequestWith(ctx, client.SeedBrokers()[0])
}

func (b *Broker) lists(other *Broker) (bool, error) {
	reply, err := b.metadata()
	return err == nil && slices.ContainsFunc(reply.Brokers, func(m kmsg.MetadataResponseBroker) bool { return m.NodeID == other.ID }), err
}

func (b *Broker) listsItself() error {
	listed, err := b.lists(b)
	if err == nil && !listed {
		return errors.New("the controller has not let it in")
	}
	return err
}

// AwaitListed waits until this broker says that the other is in the cluster, or that it is not.
func (b *Broker) AwaitListed(t TB, other *Broker, want bool) {
	t.Helper()
	Eventually(t, fmt.Sprintf("broker %d to be listed: %t", other.ID, want), func() bool {
		listed, err := b.lists(other)
		return err == nil && listed == want
	})
}

// AwaitInSync waits until every replica of every partition has caught up.
func (k *Kafka) AwaitInSync(t TB) {
	t.Helper()
	admin := k.Admin(t)
	Eventually(t, "the replicas to catch up", func() bool {
		topics, err := admin.ListTopicsWithInternal(context.Background())
		behind := err != nil
		topics.EachPartition(func(p kadm.PartitionDetail) { behind = behind || len(p.ISR) < len(p.Replicas) })
		return !behind
	})
}

// Via returns the cluster as it is reached through some of its brokers, for when the others do not answer.
func (k *Kafka) Via(brokers ...*Broker) *Kafka {
	var addrs []string
	for _, b := range brokers {
		addrs = append(addrs, b.Proxy.Addr)
	}
	return &Kafka{server: k.server, Addr: strings.Join(addrs, ","), Brokers: k.Brokers}
}

// TopicOn creates a topic whose partitions all have these replicas. The first leads.
func (k *Kafka) TopicOn(t TB, partitions int, replicas ...*Broker) *Topic {
	t.Helper()
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = Unique("topic"), -1, -1
	for p := range partitions {
		assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(p)}
		for _, b := range replicas {
			assignment.Replicas = append(assignment.Replicas, b.ID)
		}
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	created := k.ExistingTopic(t, topic.Topic, partitions)
	_, err := request.RequestWith(context.Background(), created.client)
	must(t, "creating a topic", err)
	created.Ends(t)
	return created
}

// Lead waits until the broker leads all partitions of the topics. It is elected though its log may lack records, so
// their other replicas must be down.
func (k *Kafka) Lead(t TB, b *Broker, topics ...*Topic) {
	t.Helper()
	admin := k.Via(b).Admin(t)
	Eventually(t, fmt.Sprintf("broker %d to lead", b.ID), func() bool {
		wanted := kadm.TopicsSet{}
		for _, topic := range topics {
			reply, err := b.metadata(topic.Name)
			if err != nil || len(reply.Topics[0].Partitions) == 0 {
				return false
			}
			for _, p := range reply.Topics[0].Partitions {
				if p.Leader != b.ID {
					wanted.Add(topic.Name, p.Partition)
				}
			}
		}
		if len(wanted) > 0 {
			ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
			defer cancel()
			_, _ = admin.ElectLeaders(ctx, kadm.ElectLiveReplica, wanted) // The next look shows what came of it.
		}
		return len(wanted) == 0
	})
}
