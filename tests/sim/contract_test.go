package sim

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/tests/contract"
)

func TestTheFakeClickHouseKeepsTheContract(t *testing.T) {
	t.Parallel()
	contract.Run(t, func(t *testing.T, setup contract.Setup, body func(contract.Server)) {
		t.Helper()
		w := newPlayer(t).newWorld(1, nil)
		defer w.close()
		w.clickhouse.layout = layout{
			positions: true, logs: [...]logAccess{contract.Flushed: fullLogs, contract.Unflushed: unflushedLogs, contract.None: noLogs}[setup.Logs],
			view: setup.View, transform: setup.Transform, replacing: setup.Replacing,
			window: contract.Window, tablePartitions: contract.TablePartitions,
		}
		w.clickhouse.addServer()
		w.kafka.grow()
		p := w.spawn("contract", func(*process) { body(fakeServer{w.clickhouse}) })
		require.True(t, w.run(time.Hour, func() bool { return p.dead }), "the test did not end")
	})
}

type fakeServer struct{ *clickhouse }

func (fakeServer) Context() context.Context { return context.Background() }
func (f fakeServer) Sleep(d time.Duration)  { f.sleep(d) }
func (f fakeServer) Flood(blocks int)       { f.flood(f.servers[0], f.servers[0].tables[0], blocks) }
func (f fakeServer) Retype()                { f.inflict(changedKey, nil) }

func (f fakeServer) Worker() contract.Ports {
	c := f.clickhouse
	return contract.Ports{Store: &store{clickhouse: c}, Target: c, Letters: deadLetters{c}, History: history{c}}
}

func (f fakeServer) Record(offset int64, what contract.Kind) coerce.Record {
	for f.kafka.logs[0].end() <= offset {
		f.kafka.produce(0, good)
	}
	f.kafka.logs[0].records[offset].kind = map[contract.Kind]kind{contract.Good: good, contract.Filtered: filtered, contract.Poison: poison}[what]
	return coerce.Record{Topic: topicName, Offset: offset, Value: fmt.Appendf(nil, `{"n":%d}`, offset)}
}

func (f fakeServer) Stored() [][]int64 {
	stored := make([][]int64, len(f.servers[0].tables))
	for i, t := range f.servers[0].tables {
		for _, p := range t.parts {
			for _, r := range p.rows {
				stored[i] = append(stored[i], r.Offset)
			}
		}
	}
	return stored
}

func (f fakeServer) Entries() (ids []uint64) {
	for _, e := range f.own.history {
		ids = append(ids, e.ID)
	}
	return ids
}

func (f fakeServer) Restart()             { f.bounce(true) }
func (f fakeServer) Kill()                { f.bounce(false) }
func (f fakeServer) Backup()              { f.takeBackup() }
func (f fakeServer) Restore(inPlace bool) { f.restoreAll(inPlace) }

func (f fakeServer) bounce(orderly bool) {
	f.restart(f.servers[0], f.servers[0].nodes[0], orderly, time.Second)
	f.sleep(time.Second)
}

func (f fakeServer) Do(chore contract.Chore) {
	s := f.servers[0]
	t := s.tables[0]
	map[contract.Chore]func(){
		contract.Refill:        func() { f.refill(t) },
		contract.Swap:          func() { f.swap(s, t) },
		contract.Reattach:      func() { f.reattach(t, 0) },
		contract.DropPartition: func() { f.dropPartition(t, 0) },
		contract.ResetWindow:   func() { f.resetWindow(t) },
		contract.HiddenWriter:  func() { f.floodUnseen(s, t, contract.Window) },
		contract.AddView:       f.addView,
		contract.ChangeView:    f.changeView,
		contract.AddColumn:     func() { f.addColumns(1) },
	}[chore]()
}
