package offsets

import (
	"maps"
	"time"
)

// Tables remembers which table has had the target's name, so that another in its place is noticed.
type Tables struct {
	// IDs holds the table's id on each server. Replicas need not share one. It is the
	// UUID, which an Ordinary database does not give.
	IDs map[string]string `json:"ids,omitempty"`
	// Replaced is when another table was last found in its place.
	Replaced time.Time `json:"replaced,omitzero"`
}

// Differ reports whether some server now has another table.
func (t Tables) Differ(ids map[string]string) bool {
	for server, id := range ids {
		if known, ok := t.IDs[server]; ok && known != id {
			return true
		}
	}
	return false
}

// Same reports whether these are known to be the ids of the same table.
func (t Tables) Same(ids map[string]string) bool {
	for server := range ids {
		if _, known := t.IDs[server]; known {
			return !t.Differ(ids)
		}
	}
	return false
}

// KnowTables adds the ids of servers that are new to the state.
func (s *State) KnowTables(ids map[string]string) {
	all := map[string]string{}
	maps.Copy(all, ids)
	maps.Copy(all, s.Tables.IDs)
	s.Tables.IDs = all
}

// ReplaceTables takes the ids of a table that has replaced the known one. It forgets those
// of other servers, where the same change would otherwise be reported once more.
func (s *State) ReplaceTables(ids map[string]string, now time.Time) error {
	if !s.Tables.Differ(ids) {
		return ErrUnchanged
	}
	s.Tables = Tables{IDs: ids, Replaced: now.UTC()}
	return nil
}

// ReplacedTable follows a table's name, and says what its replacement means.
const ReplacedTable = "was swapped or made anew. Loading goes on from the stored offsets, so it has only those earlier rows that were copied into it. " +
	"To load what it lacks, run: sluice audit --fix. An empty table without position columns needs: sluice reset --to earliest"
