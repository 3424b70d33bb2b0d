package clickhouse

import (
	"regexp"
	"slices"
)

// dropsTokens matches the releases that ignore the token of an INSERT … SELECT.
var dropsTokens = regexp.MustCompile(`^25\.12\.[123](\.|$)`)

// checkVersion finds the faults of a release that sluice cannot get round.
func (sh *shape) checkVersion(r *report) {
	unsafe := func(fault, mend string) {
		r.add("version", Unsafe, "", "ClickHouse at %s is version %s, %s: upgrade it to %s or later", sh.address, sh.peer.Version, fault, mend)
	}
	selects := sh.transform != nil || slices.ContainsFunc(sh.root.columns, func(c column) bool { return c.fillable() && c.hasDefault() })
	switch {
	case sh.peer.Before(24, 8):
		unsafe("whose tokens do not hold through views", "24.8")
	case dropsTokens.MatchString(sh.peer.Version) && selects:
		unsafe("which ignores the token of an insert with a transform or a DEFAULT column, so a retried batch would be stored twice", "25.12.4")
	}
	r.pass("version", "ClickHouse %s", sh.peer.Version)
}
