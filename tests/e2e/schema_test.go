package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestAlterTableUnderRunningWorkers(t *testing.T) {
	r := newRig(t, viewSchema()...)
	stopFlood := r.flood()
	workers := []*testbed.Process{r.start(), r.start()}
	for _, change := range []string{
		"ADD COLUMN note String DEFAULT 'none'",
		"ADD COLUMN spare Int32 FIRST",
		"MODIFY COLUMN n UInt16",
		"RENAME COLUMN spare TO unused",
		"DROP COLUMN unused",
	} {
		r.awaitProgress(workers[0])
		r.db.Exec(t, "ALTER TABLE events "+change)
	}
	stopFlood()
	r.topic.Send(t, `{"id":1000000,"n":300,"note":"new"}`)
	r.good = append(r.good, 1000000)
	r.awaitCaughtUp(workers[0])
	for _, worker := range workers {
		r.stop(worker)
	}
	r.verify()
	require.Equal(t, [][]string{{"1", "none"}, {"300", "new"}}, r.db.Rows(t, "SELECT DISTINCT n, note FROM events ORDER BY n"))
}

func TestAColumnIsAddedWhileABatchIsPending(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.pending(30, testbed.BeforeDataReply)
	r.db.Exec(t, "ALTER TABLE events ADD COLUMN note String")
	r.send(6)
	r.load()
}

func TestNewFieldsBecomeColumns(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.set("NEW_COLUMNS", "true", "NEW_COLUMNS_DENY", "^secret")
	workers := []*testbed.Process{r.start(), r.start()}
	r.awaitMembers(2)
	r.topic.Send(t, `{"id":1,"city":"Oslo","secret":1}`, `{"id":2,"city":"Lima","price":1.5}`, `{"id":3,"price":2.5}`)
	r.good = []int64{1, 2, 3}
	r.awaitCaughtUp(workers[0])
	for _, worker := range workers {
		r.stop(worker)
	}
	r.verify()
	require.Equal(t, [][]string{{"Oslo", "0"}, {"Lima", "1.5"}, {"", "2.5"}},
		r.db.Rows(t, "SELECT ifNull(city, ''), ifNull(price, 0) FROM events ORDER BY id"))
	require.NotContains(t, r.db.Strings(t, "DESCRIBE events"), "secret")
}
