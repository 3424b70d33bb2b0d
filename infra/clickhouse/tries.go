package clickhouse

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"sluice/dedup"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/settings"
)

func (t *target) Running(ctx context.Context) ([]handler.Try, error) {
	open, err := t.OpenTries(ctx)
	if err == nil && len(open.Silent) > 0 {
		return nil, fault.Away("%s does not answer", open.Silent[0].Address)
	}
	return open.Tries, err
}

// OpenTries implements handler.Witness.
func (t *target) OpenTries(ctx context.Context) (found handler.OpenTries, _ error) {
	v, err := t.known(ctx)
	if err != nil {
		return found, err
	}
	var mu sync.Mutex
	open := map[string]bool{}
	look := func(s *conn.Session) error {
		ids, err := s.Texts(ctx, conn.Query{
			SQL:      "SELECT query_id FROM " + everywhere(s, "system.processes") + " WHERE startsWith(query_id, " + Literal(insertPrefix(t.pipeline)) + ")",
			Settings: settings.Set{"skip_unavailable_shards": "0"},
		})
		mu.Lock()
		defer mu.Unlock()
		for _, id := range ids {
			open[id] = true
		}
		return err
	}
	// silent says, of each address that leads to a replica which cannot be asked, whether that is inactive.
	silent := map[string]bool{}
	ask := func(all conn.Replicas, s *conn.Session, group replication, holdsRows bool) error {
		// All addresses of a table that is not replicated lead to one server, so any will do.
		if !group.replicated() {
			return look(s)
		}
		unasked, err := t.askReplicas(ctx, all, s, group, holdsRows, look)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for address, inactive := range unasked {
			silent[address] = silent[address] || inactive
		}
		return nil
	}
	err = conn.Worst(conn.Together(len(v.shards)+1, func(i int) error {
		if i == len(v.shards) {
			return fault.OfCaller(t.state.use(ctx, func(s *conn.Session, h *home) error { return ask(t.state.replicas, s, h.replication, false) }))
		}
		return fault.OfCaller(v.shards[i].use(ctx, func(s *conn.Session, r *reading) error {
			return ask(v.shards[i].replicas, s, r.replication(), true)
		}))
	}))
	for _, address := range slices.Sorted(maps.Keys(silent)) {
		found.Silent = append(found.Silent, dedup.Server{Address: address, Inactive: silent[address]})
	}
	if err != nil {
		return found, err
	}
	found.Tries, err = t.tries(open)
	return found, err
}

// askReplicas runs work at each replica that the addresses lead to. It returns the addresses
// of those that it could not ask, and whether Keeper shows them inactive. With whole, every
// replica may be behind a load balancer's address.
func (t *target) askReplicas(ctx context.Context, all conn.Replicas, s *conn.Session, group replication, whole bool, work func(*conn.Session) error) (map[string]bool, error) {
	asked := make([][]string, len(all))
	errs := all.VisitEach(ctx, group.sighted, func(i int, s *conn.Session) error {
		var name string
		err := work(s)
		if err == nil && group.path != "" {
			err = s.Scan(ctx, "SELECT replica_name FROM system.replicas WHERE "+group.table.Where("table"), &name)
		}
		if err != nil {
			return err
		}
		asked[i] = append(asked[i], name)
		t.replicaNames.Store([2]string{group.group, s.Address}, name)
		return nil
	})
	if err := conn.UnlessSomeAnswered(errs); err != nil {
		// All have been tried. A failure of s alone, below, sends the caller to another.
		return nil, fault.Final{Err: fault.Callers{Cause: err}}
	}
	var unasked map[string]bool
	if group.path != "" {
		var err error
		unasked, err = group.activity(ctx, s)
		if err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(unasked, func(name string, _ bool) bool { return slices.Contains(slices.Concat(asked...), name) })
	noneActive := len(unasked) > 0 && !slices.Contains(slices.Collect(maps.Values(unasked)), true)
	silent := map[string]bool{}
	for i, srv := range all {
		name, _ := t.replicaNames.Load([2]string{group.group, srv.Address})
		known, _ := name.(string)
		active, listed := unasked[known]
		switch {
		case srv.Balanced() && whole && len(unasked) > 0:
			silent[srv.Address] = noneActive
		case errs[i] != nil:
			silent[srv.Address] = noneActive || listed && !active && !srv.Balanced()
		}
	}
	return silent, nil
}

func (t *target) tries(queryIDs map[string]bool) ([]handler.Try, error) {
	var tries []handler.Try
	for id := range queryIDs {
		try, err := parseTry(t.pipeline, id)
		if err != nil {
			return nil, err
		}
		tries = append(tries, try)
	}
	slices.SortFunc(tries, func(a, b handler.Try) int { return cmp.Or(cmp.Compare(a.Batch, b.Batch), a.Attempt-b.Attempt) })
	return tries, nil
}

// everywhere names a system table on all servers behind the address. Cloud has
// several behind one.
func everywhere(s *conn.Session, systemTable string) string {
	if s.Peer.Cloud() {
		return "clusterAllReplicas(default, " + systemTable + ")"
	}
	return systemTable
}
