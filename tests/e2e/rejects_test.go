package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
	"sluice/tests/testbed"
)

func TestABadMessageKeepsItsRecordAndNeverBlocksItsNeighbours(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(3)
	broken := &testbed.Record{Partition: 1, Key: []byte("k"), Value: []byte("{\"id\": \xff"), Headers: []testbed.Header{{Key: "h", Value: []byte("v")}}}
	r.topic.Produce(t, broken)
	r.bad = append(r.bad, string(broken.Value))
	r.sendBad(1)
	r.send(3)
	r.load()
	require.Equal(t, [][]string{{"0", "1", "out_of_range", "n", `\N`, ""}, {"1", "1", "malformed", "", "k", "v"}},
		r.db.Rows(t, "SELECT partition, offset, cause, column, key, ifNull(headers[1].2, '') FROM sluice_dead_letters FINAL ORDER BY partition"))
}

func TestOnBadValueHalt(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.set("ON_BAD_VALUE", "halt")
	r.send(3)
	r.load()
	ids := r.sendBad(1)
	r.send(5)
	r.requireHalt(offsets.HaltBadValue, r.topic.Name+"/0", "300")
	require.Zero(t, r.db.Int(t, "SELECT count() FROM sluice_dead_letters"))

	r.widen(ids)
	r.load()
}

// widen mends the table so that the bad messages, with these ids, fit.
func (r *rig) widen(ids []int64) {
	r.t.Helper()
	r.db.Exec(r.t, "ALTER TABLE events MODIFY COLUMN n UInt16")
	r.good, r.bad = append(r.good, ids...), nil
}

func TestOnBadValueDefault(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.set("ON_BAD_VALUE", "default")
	r.topic.Send(t, `{"id":1,"n":300}`, `{"id":2,"n":"many"}`, `{"id":3,"n":7}`)
	r.good = []int64{1, 2, 3}
	r.load()
	require.Equal(t, []int64{255, 0, 7}, r.db.Ints(t, "SELECT n FROM events ORDER BY id"))
}

func TestTooManyRejectsHalt(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.set("REJECT_RUN", "60", "MAX_REJECT_SHARE", "0.5", "BATCH_ROWS", "30")
	r.sendBad(15)
	r.send(105)
	r.load()

	r.sendBad(600)
	r.requireHalt(offsets.HaltRejects, "SLUICE_MAX_REJECT_SHARE")
	require.Less(t, r.db.Int(t, "SELECT count() FROM sluice_dead_letters FINAL"), int64(150), "the topic was not drained")

	r.set("MAX_REJECT_SHARE", "1", "BATCH_ROWS", "")
	r.load()
}

func TestRedriveLoadsEachLetterOnce(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(6)
	ids := r.sendBad(6)
	r.topic.Send(t, "still bad")
	r.bad = append(r.bad, "still bad")
	r.load()
	r.sluice(0, "redrive")
	r.verify()

	// The letters stand in for records that Kafka no longer has.
	r.topic.Trim(t, 1, 4)
	r.widen(ids)
	r.bad = []string{"still bad"}
	for range 2 {
		r.sluice(0, "redrive")
		r.verify()
	}
	r.load()
	require.EqualValues(t, 8, r.audit(0).InTable)
}

func TestRedriveIsKilled(t *testing.T) {
	t.Parallel()
	steps := map[string]testbed.Trap{
		"before its rows":  {Pattern: rowsQuery, At: testbed.BeforeData},
		"after its rows":   {Pattern: rowsQuery, At: testbed.BeforeDataReply},
		"after its marks":  {Pattern: lettersQuery, At: testbed.BeforeDataReply},
		"in a later batch": {Pattern: rowsQuery, Skip: 1, At: testbed.BeforeDataReply},
	}
	for swap := range 3 {
		steps[fmt.Sprintf("after swap %d", swap+1)] = testbed.Trap{Pattern: swapQuery, Skip: swap, At: testbed.BeforeReply}
	}
	for name, step := range steps {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			r.send(6)
			ids := r.sendBad(12)
			r.load()
			r.widen(ids)
			r.set("BATCH_ROWS", "5")
			r.killAt(step, "redrive")
			r.audit(0)
			r.sluice(0, "redrive")
			r.verify()
		})
	}
}

func TestAMessageThatIsRejectedAgainAfterAResetHasAnOpenLetter(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(5)
	r.sendBad(2)
	r.load()
	r.sluice(0, "redrive", "--on-bad-value", "default")
	require.Len(t, r.ids("events"), 7)
	r.db.Exec(t, "TRUNCATE TABLE events")
	r.sluice(0, "reset", "--to", "earliest", "--yes")
	r.load()
}

func TestAResetReloadsWhatAnUnfinishedRedriveHolds(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(6)
	ids := r.sendBad(12)
	r.load()
	r.widen(ids)
	// It has claimed the offsets, and planned nothing.
	r.killAt(testbed.Trap{Pattern: swapQuery, At: testbed.BeforeReply}, "redrive")
	r.db.Exec(t, "TRUNCATE TABLE events")
	r.sluice(0, "reset", "--to", "earliest", "--yes")
	r.load()
	r.sluice(0, "redrive")
	r.verify()
}
