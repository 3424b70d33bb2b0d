package clickhouse

import (
	"cmp"
	"context"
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
	// All addresses of a table that is not replicated lead to one server, so any will do.
	ask := func(all conn.Replicas, s *conn.Session, replicated bool) error {
		if !replicated {
			return look(s)
		}
		errs := all.Visit(ctx, func(_ int, s *conn.Session) error { return look(s) })
		if err := conn.UnlessSomeAnswered(errs); err != nil {
			return fault.Final{Err: fault.Callers{Cause: err}}
		}
		mu.Lock()
		defer mu.Unlock()
		for i, err := range errs {
			if err != nil {
				found.Silent = append(found.Silent, dedup.Server{Address: all[i].Address})
			}
		}
		return nil
	}
	err = conn.Worst(conn.Together(len(v.shards)+1, func(i int) error {
		if i == len(v.shards) {
			return fault.OfCaller(t.state.use(ctx, func(s *conn.Session, h *home) error { return ask(t.state.replicas, s, h.replicated()) }))
		}
		return fault.OfCaller(v.shards[i].use(ctx, func(s *conn.Session, r *reading) error { return ask(v.shards[i].replicas, s, r.replicated) }))
	}))
	if err != nil {
		return found, err
	}
	found.Tries, err = t.tries(open)
	return found, err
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
