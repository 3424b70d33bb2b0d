package main

import (
	"time"

	"sluice/tests/testbed"
)

// startKafka starts the brokers. The workers reach each through a proxy.
func (w *world) startKafka() {
	properties := map[string]string{
		// A broker that was killed waits this long for its own earlier session to end.
		"broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "500", "log.segment.bytes": "8388608",
	}
	if w.brokers > 1 {
		w.kafka = testbed.StartBrokers(w.t, w.brokers, properties)
		for _, b := range w.kafka.Brokers {
			w.kafkaProxies = append(w.kafkaProxies, b.Proxy)
		}
		return
	}
	behindProxy := testbed.FreeAddr()
	proxy := testbed.StartProxy(w.t, behindProxy)
	w.kafkaProxies = []*testbed.Proxy{proxy}
	w.kafka = testbed.StartKafka(w.t, testbed.KafkaOptions{
		Listeners: []testbed.Listener{{Name: "WORKERS", Addr: behindProxy, Advertise: proxy.Addr}}, Properties: properties,
	})
}

func (w *world) workersBrokers() string {
	if w.brokers > 1 {
		return w.kafka.Addr
	}
	return w.kafkaProxies[0].Addr
}

func (w *world) brokerFaults() []fault {
	faults := []fault{
		{"cut connections to Kafka", 3, false, func(s strike) { s.kafkaProxies[s.broker].Cut() }},
		{"stalled connections to Kafka", 2, false, stallBroker},
	}
	if w.brokers == 1 {
		return append(faults, fault{"SIGKILL of the broker", 1, false, killBroker})
	}
	return append(faults,
		fault{"SIGKILL of a broker", 1, false, takeAway((*testbed.Broker).Kill, (*testbed.Broker).Start)},
		fault{"SIGSTOP of a broker", 1, false, takeAway((*testbed.Broker).Freeze, (*testbed.Broker).Thaw)},
		fault{"a broker that is cut off", 1, false, takeAway(
			func(b *testbed.Broker, _ testbed.TB) { b.CutOff() }, func(b *testbed.Broker, _ testbed.TB) { b.Reconnect() })},
	)
}

func stallBroker(s strike) {
	s.kafkaProxies[s.broker].Stall()
	time.Sleep(s.upTo(session))
	s.kafkaProxies[s.broker].Restore()
}

func killBroker(s strike) {
	s.brokerUp.Lock()
	defer s.brokerUp.Unlock()
	s.kafka.Kill(s.t)
	s.kafka.Start(s.t)
}

// takeAway keeps one broker away, mostly until the cluster has replaced it. The next goes only when this one has
// caught up, so Kafka itself loses nothing.
func takeAway(harm, mend func(*testbed.Broker, testbed.TB)) func(strike) {
	return func(s strike) {
		s.brokerUp.Lock()
		defer s.brokerUp.Unlock()
		b := s.kafka.Brokers[s.broker]
		harm(b, s.t)
		time.Sleep(session/2 + s.upTo(4*session))
		mend(b, s.t)
		s.kafka.AwaitInSync(s.t)
	}
}
