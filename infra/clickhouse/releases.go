package clickhouse

import (
	"context"
	"regexp"
	"slices"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
)

// dropsTokens matches the releases that ignore the token of an INSERT … SELECT.
var dropsTokens = regexp.MustCompile(`^25\.12\.[123](\.|$)`)

// A JSON column is sent as texts, a form that came in 24.10. An older release is sent a String
// to cast, which it cannot do inside another type.
var (
	dynamic    = regexp.MustCompile(`(^|[( ])Dynamic([(),]|$)`)
	plainJSON  = regexp.MustCompile(`^JSON\b`)
	nestedJSON = regexp.MustCompile(`^\w+\(.*[( ]JSON[(),]|^\w+\(JSON[(),]`)
)

// checkVersion finds the faults of a release that sluice cannot get round.
func (sh *shape) checkVersion(r *report) {
	unsafe := func(fault, mend string) {
		r.add("version", Unsafe, "", "ClickHouse at %s is version %s, %s: upgrade it to %s or later", sh.address, sh.peer.Version, fault, mend)
	}
	switch {
	case sh.peer.Before(24, 8):
		unsafe("whose tokens do not hold through views", "24.8")
	case dropsTokens.MatchString(sh.peer.Version) && sh.selects():
		unsafe("which ignores the token of an insert with a transform or a DEFAULT column, so a retried batch would be stored twice", "25.12.4")
	}
	for _, c := range sh.inputs() {
		switch {
		case !sh.peer.Before(24, 10) || !c.fillable() || plainJSON.MatchString(c.typ):
		case nestedJSON.MatchString(c.typ):
			unsafe("which cannot be sent JSON inside another type, as in the column "+c.name, "24.10")
		case dynamic.MatchString(c.typ):
			r.add("version", Warning, "", "ClickHouse at %s is version %s, which refuses a batch with an object for the Dynamic column %s: "+
				"if messages may have one there, upgrade it to 24.10 or later", sh.address, sh.peer.Version, c.name)
		}
	}
	r.pass("version", "ClickHouse %s", sh.peer.Version)
}

// Replicas keep tokens in Keeper: at one path before 26.2, at another from 26.6, and at both in between.
func oldTokens(p conn.Peer) bool { return p.Before(26, 2) }
func newTokens(p conn.Peer) bool { return !p.Before(26, 6) }

// sameTokens fails at a replica that would not see the tokens of another that answers.
// Through a rolling upgrade, all workers thus keep to the old ones until none is left.
func sameTokens(ctx context.Context, s *conn.Session, all conn.Replicas) error {
	if !newTokens(s.Peer) {
		return nil
	}
	old := slices.DeleteFunc(slices.Clone(all), func(srv *conn.Server) bool {
		return srv.Version() == "" || !oldTokens(conn.Peer{Version: srv.Version()})
	})
	for i, err := range old.Visit(ctx, func(int, *conn.Session) error { return nil }) {
		if version := old[i].Version(); err == nil && oldTokens(conn.Peer{Version: version}) {
			return fault.Away("%s is version %s, and does not see the tokens of %s, which is %s. It is not used until that one is upgraded",
				s.Address, s.Peer.Version, old[i].Address, version)
		}
	}
	return nil
}

// checkRelease fails at a server on which two swaps of a replicated state could both pass.
func (st *state) checkRelease(s *conn.Session) error {
	if dropsTokens.MatchString(s.Peer.Version) {
		return fault.Misconfigured("ClickHouse at %s is version %s, which ignores the token that keeps two workers' writes to %s apart: upgrade it to 25.12.4 or later",
			s.Address, s.Peer.Version, st.name(offsetsTable))
	}
	return nil
}
