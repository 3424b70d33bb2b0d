package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
)

// compareReplicas names each replica that differs from most others, or from the first, and those that no address leads to.
func compareReplicas(shapes []*shape, members []member) []Finding {
	r := &report{}
	aspects := []struct {
		check, name string
		of          func(*shape) []string
	}{
		{"version", "release", func(sh *shape) []string { return []string{"ClickHouse " + sh.peer.Version} }},
		{"columns", "columns", (*shape).spellColumns},
		{"settings", "tables, views or their settings", (*shape).spellSettings},
	}
	for _, aspect := range aspects {
		alike := func(a *shape) int {
			return len(slices.DeleteFunc(slices.Clone(shapes), func(b *shape) bool { return !slices.Equal(aspect.of(a), aspect.of(b)) }))
		}
		usual := slices.MaxFunc(shapes, func(a, b *shape) int { return alike(a) - alike(b) })
		for _, sh := range shapes {
			only := func(a, b *shape) string {
				extra := slices.DeleteFunc(aspect.of(a), func(text string) bool { return slices.Contains(aspect.of(b), text) })
				return cmp.Or(strings.Join(extra, "; "), "nothing more")
			}
			if r.server = sh.address; !slices.Equal(aspect.of(sh), aspect.of(usual)) {
				r.add(aspect.check, Warning, "", "the replica %s (%s) differs from %s (%s) in its %s: it has %s, where that has %s",
					sh.address, sh.replication().replicaName(), usual.address, usual.replication().replicaName(), aspect.name, only(sh, usual), only(usual, sh))
			}
		}
	}
	for _, sh := range shapes {
		if old := slices.IndexFunc(shapes, func(other *shape) bool { return oldTokens(other.peer) }); old >= 0 && newTokens(sh.peer) {
			r.server = sh.address
			r.add("version", Unsafe, "", "the replicas %s (%s) and %s (%s) keep tokens at different paths in Keeper, so neither sees the other's. "+
				"Until all are upgraded, a worker uses only the older, and only if its addresses name it. Next time, upgrade through 26.2 to 26.5",
				sh.address, sh.peer.Version, shapes[old].address, shapes[old].peer.Version)
		}
	}
	r.server = ""
	for _, m := range members {
		if !slices.ContainsFunc(shapes, func(sh *shape) bool { return sh.replication().replicaName() == m.name }) {
			r.add("server", Warning, "", "the replica %s of %s, at %s, was not checked: it is down, or no address leads to it. Its window trims the tokens of all",
				m.name, shapes[0].root.name, m.host)
		}
	}
	return r.findings
}

func (sh *shape) spellColumns() (texts []string) {
	for _, t := range sh.tables {
		for _, c := range t.columns {
			texts = append(texts, strings.TrimSpace(strings.Join([]string{t.name.String() + "." + c.name, c.typ, c.kind, c.expression}, " ")))
		}
	}
	return texts
}

func (sh *shape) spellSettings() (texts []string) {
	for _, t := range sh.tables {
		texts = append(texts, strings.TrimSpace(t.name.String()+" "+t.engine+" "+t.query))
		if t.keepsTokens() {
			texts = append(texts, fmt.Sprintf("%s with a window of %d blocks and %d seconds", t.name, t.window.blocks, t.window.seconds))
		}
		_, all, _ := t.clauses.Cut("SETTINGS")
		for _, item := range all.Items() {
			texts = append(texts, t.name.String()+" with "+item.String())
		}
	}
	slices.Sort(texts)
	return append(texts, "the time zone "+sh.peer.Zone)
}

// checkLost reports the parts that a table's replicas have given up for lost.
func (sh *shape) checkLost(ctx context.Context, s *conn.Session, r *report) error {
	progress, err := sh.follow(ctx, s)
	if fault.IsAway(err) {
		r.add("server", Warning, "", "this replica is not used for now: %v", err)
		return nil
	}
	for _, t := range sh.keepers() {
		if lost := progress[t.name].lost; lost > 0 {
			r.add("server", Warning, "", "the replicas of %s have lost %d parts for good, as when a disk is lost. To find the rows that are missing, run: sluice audit", t.name, lost)
		}
	}
	return err
}

// checkStrangers warns of a server that keeps sluice's own tables and no shard of the target.
func checkStrangers(ctx context.Context, s *conn.Session, h *home, v *survey, r *report) error {
	if h.path == "" || !v.readings[0].replicated {
		return nil
	}
	ours, err := v.members(ctx)
	if err != nil {
		return err
	}
	theirs, err := h.members(ctx, s)
	for _, m := range theirs {
		if len(ours) > 0 && !m.among(ours) {
			r.add("state", Warning, "", "%s is also kept by the replica %s, at %s, which holds no shard of this table. If that is another cluster's, "+
				"pipelines of one name share their state, and one of them loads nothing: give that cluster its own SLUICE_STATE_DATABASE. "+
				"If it was removed, run SYSTEM DROP REPLICA", h.table, m.name, m.host)
		}
	}
	return err
}
