package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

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
	} {
		r.awaitProgress(workers[0])
		r.db.Exec(t, "ALTER TABLE events "+change)
	}
	r.awaitProgress(workers[0])
	// A rename that meets an open insert would break the drop, so it goes the manual's way.
	r.follow(strings.NewReplacer("orders", "events", "customer", "spare", "buyer", "unused").Replace(printed(t, "operating.md", "Change the table", "sh")))
	r.awaitProgress(workers[0])
	r.db.Exec(t, "ALTER TABLE events DROP COLUMN unused")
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

const strandedWarning = "was renamed or dropped"

// alterDuringAnInsert loads ids 1 to 6 in one batch, and runs a statement once that batch's insert has passed its
// fence. It then loads ids 7 to 12, and returns the worker's log. The fields n and m are 7 in every message.
func (r *rig) alterDuringAnInsert(statement string) string {
	r.t.Helper()
	send := func() {
		var values []string
		for range 6 {
			r.last++
			r.good, values = append(r.good, r.last), append(values, fmt.Sprintf(`{"id":%d,"n":7,"m":7}`, r.last))
		}
		r.topic.Send(r.t, values...)
	}
	send()
	var worker *testbed.Process
	r.asOneBatch(6, func() {
		worker = r.trapped(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData, Deliver: true}, func(*testbed.Process) { r.db.Exec(r.t, statement) })
	})
	r.awaitCaughtUp(worker)
	send()
	r.awaitCaughtUp(worker)
	r.stop(worker)
	r.verify()
	return strings.ReplaceAll(worker.Stderr(), `\"`, `"`)
}

// mendColumn follows the manual, for a table that has lost the column n.
func (r *rig) mendColumn(table, log string) {
	r.t.Helper()
	require.Equal(r.t, 1, strings.Count(log, `the column "n" of `+r.db.Name+"."+table+" "+strandedWarning), log)
	from := regexp.MustCompile(`reload_from=(\d\S+)`).FindStringSubmatch(log)
	require.NotNil(r.t, from, log)
	recipe := printed(r.t, "mending.md", "A column that was renamed or dropped during an insert", "sh")
	r.follow(strings.NewReplacer("orders", table, "customer", "n", "String", "UInt8", "2031-05-06T03:00:00Z", from[1]).Replace(recipe))
	r.verify()
}

func TestAColumnThatIsRenamedDuringAnInsertIsReportedAndCanBeMended(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	log := r.alterDuringAnInsert("ALTER TABLE events RENAME COLUMN n TO m")
	testbed.RequireSame(t, "the rows whose value the server lost", r.good[:6], r.db.Ints(t, "SELECT id FROM events WHERE m = 0"))
	require.Contains(t, log, "batch="+r.db.Value(t, "SELECT _batch FROM events WHERE id = 1"))
	r.mendColumn("events", log)
	require.Equal(t, []int64{7}, r.db.Ints(t, "SELECT DISTINCT m FROM events"))
}

func TestAColumnOfAViewsTargetThatIsDroppedDuringAnInsertIsReportedAndCanBeMended(t *testing.T) {
	r := newRig(t, append(evidenceSchema(), "CREATE TABLE copies AS events", "CREATE MATERIALIZED VIEW to_copies TO copies AS SELECT * EXCEPT n FROM events")...)
	log := r.alterDuringAnInsert("ALTER TABLE copies DROP COLUMN n")
	// This fails on the insert's parts, unless a merge has taken them, and is tried until it passes.
	r.db.Exec(t, "ALTER TABLE copies UPDATE _row = _row WHERE 1 SETTINGS mutations_sync = 0")
	r.mendColumn("copies", log)
	require.Zero(t, r.db.Int(t, "SELECT count() FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"))
}

func TestOtherChangesDuringAnInsertDoNoHarm(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"ADD COLUMN note String FIRST", "MODIFY COLUMN n UInt16"} {
		t.Run(change, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			require.NotContains(t, r.alterDuringAnInsert("ALTER TABLE events "+change), strandedWarning)
			r.db.Exec(t, "ALTER TABLE events RENAME COLUMN n TO m", "ALTER TABLE events DROP COLUMN _row")
			require.Equal(t, []int64{7}, r.db.Ints(t, "SELECT DISTINCT m FROM events"))
		})
	}
}

func TestARenameWellAfterTheLastInsertIsNotReported(t *testing.T) {
	r := newRig(t, viewSchema()...)
	worker := r.start()
	r.send(6)
	r.awaitCaughtUp(worker)
	time.Sleep(3 * time.Second) // The server times an ALTER in whole seconds.
	r.db.Exec(t, "ALTER TABLE events RENAME COLUMN n TO m")
	r.send(6)
	r.awaitCaughtUp(worker)
	r.stop(worker)
	r.verify()
	require.Contains(t, worker.Stderr(), "the table has changed")
	require.NotContains(t, worker.Stderr(), strandedWarning)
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
