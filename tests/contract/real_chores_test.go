package contract_test

import (
	"fmt"

	"sluice/tests/contract"
	"sluice/tests/testbed"
)

func (s *server) Do(chore contract.Chore) {
	const setWindow = "ALTER TABLE events MODIFY SETTING non_replicated_deduplication_window = "
	window := fmt.Sprint(" SETTINGS non_replicated_deduplication_window = ", contract.Window)
	copied := []string{"CREATE TABLE spare AS events", "INSERT INTO spare SELECT * FROM events"}
	if chore == contract.HiddenWriter {
		s.Flood(contract.Window)
	}
	s.db.Exec(s.t, map[contract.Chore][]string{
		contract.Refill:        append(copied, "TRUNCATE TABLE events", "INSERT INTO events SELECT * FROM spare"),
		contract.Swap:          append(copied, "EXCHANGE TABLES events AND spare"),
		contract.Reattach:      {"ALTER TABLE events DETACH PARTITION 0", "ALTER TABLE events ATTACH PARTITION 0"},
		contract.DropPartition: {"ALTER TABLE events DROP PARTITION 0"},
		contract.ResetWindow:   {setWindow + "0", fmt.Sprint(setWindow, contract.Window)},
		contract.HiddenWriter:  {"ALTER TABLE events DROP PARTITION -1"},
		contract.AddView:       {"CREATE MATERIALIZED VIEW copies ENGINE = MergeTree ORDER BY _offset" + window + " POPULATE AS SELECT _offset FROM events"},
		contract.ChangeView:    {"ALTER TABLE copy MODIFY QUERY SELECT _offset + 1 AS _offset FROM events"},
		contract.AddColumn:     {"ALTER TABLE events ADD COLUMN extra Int64"},
	}[chore]...)
	s.setup.View = s.setup.View || chore == contract.AddView
}

func (s *server) Kill() {
	s.db.Server.Kill(s.t)
	s.db.Server.Start(s.t)
}

func (s *server) backedUp() string {
	return fmt.Sprintf(" TABLE %[1]s.events, TABLE %[1]s.sluice_offsets ", s.db.Name)
}

func (s *server) Backup() { s.db.Exec(s.t, "BACKUP"+s.backedUp()+"TO File('all')") }

func (s *server) Restore(inPlace bool) {
	empty := "DROP"
	if inPlace {
		empty = "TRUNCATE"
	}
	s.db.Exec(s.t, empty+" TABLE events SYNC", empty+" TABLE sluice_offsets SYNC", "RESTORE"+s.backedUp()+"FROM File('all')")
}

// ownOptions set up a server of one test's own. Its user "unflushing" may do all that a worker does but flush the logs.
func ownOptions(setup contract.Setup) testbed.ClickHouseOptions {
	return testbed.ClickHouseOptions{
		NoLogs: setup.Logs == contract.None,
		Users:  []testbed.User{{Name: "unflushing", Grants: []string{"GRANT SHOW, SELECT, INSERT, CREATE ON *.*", "GRANT TABLE ENGINE ON *"}}},
		XML:    "<backups><allowed_path>backups</allowed_path></backups>",
	}
}
