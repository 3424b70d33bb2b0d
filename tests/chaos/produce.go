package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/tests/testbed"
)

const (
	// A message whose id is a multiple of badEvery has a value that does not fit its column.
	badEvery       = 499
	tombstoneEvery = 1009
	expireEvery    = 97
	// The ids of messages in transactions begin here.
	firstTransactionalID = 1 << 40
	tick                 = 250 * time.Millisecond
)

func record(id int64) *testbed.Record {
	r := &testbed.Record{Partition: int32(id / 2 % partitions)}
	switch {
	case id%badEvery == 0:
		r.Value = fmt.Appendf(nil, `{"id":%d,"n":300}`, id)
	case id%tombstoneEvery != 0:
		r.Value = fmt.Appendf(nil, `{"id":%d,"n":%d}`, id, id%256)
	}
	return r
}

// produce spreads the records over the storm, so that every fault meets traffic.
func (w *world) produce() {
	for next := 0; next < w.records && !w.t.Failed() && w.interrupted.Err() == nil; time.Sleep(tick) {
		const most = 50_000
		left := w.faultsLeft()
		pace := max(w.gap, time.Since(w.began)/time.Duration(w.faults-left+1))
		ticksLeft := int(time.Duration(left)*pace/tick) + 1
		records := make([]*testbed.Record, min(most, max(1, (w.records-next)/ticksLeft)))
		for i := range records {
			records[i] = record(int64(next))
			next++
		}
		w.topic.Produce(w.t, records...)
	}
}

// transact commits and aborts small transactions in turn. The broker stays up for each, since one that was left
// open would hold back the whole topic.
func (w *world) transact() {
	client := w.kafka.Client(w.t, kgo.DefaultProduceTopic(w.topic.Name), kgo.TransactionalID("chaos"), kgo.TransactionTimeout(testbed.Patience))
	id := int64(firstTransactionalID)
	one := func(end kgo.TransactionEndTry) {
		w.brokerUp.Lock()
		defer w.brokerUp.Unlock()
		w.must(client.BeginTransaction())
		records := make([]*testbed.Record, 4*partitions)
		for i := range records {
			records[i] = record(id)
			id++
		}
		w.must(client.ProduceSync(context.Background(), records...).FirstErr())
		w.must(client.EndTransaction(context.Background(), end))
	}
	for end := kgo.TryAbort; !w.stormIsOver(); end = !end {
		one(end)
		time.Sleep(time.Second)
	}
}
