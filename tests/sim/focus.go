package sim

import "slices"

// focus names the faults and traits that a run must have.
type focus []string

func (f focus) has(name string) bool { return slices.Contains(f, name) }

// shape gives a layout the traits that are named.
func (f focus) shape(l *layout) {
	for _, name := range f {
		switch name {
		case "evidence":
			l.positions, l.view, l.replacing, l.transform, l.expires = true, false, false, false, false
		case "bare":
			l.positions, l.view, l.replacing = false, false, false
		case "view":
			l.view = true
		case "replacing":
			l.replacing, l.view = true, false
		case "single", "replicated":
			l.replicated = name == "replicated"
		case "no wait for open quorums":
			l.replicas, l.neverWaits = 3, true
		case "a quorum that is switched off":
			l.replicas, l.switchesQuorum = 2, true
		case "no logs":
			l.logs = noLogs
		case "part log":
			l.logs = partLogOnly
		case "unflushed logs":
			l.logs = unflushedLogs
		case "full logs":
			l.logs = fullLogs
		}
	}
}

// command picks what people do beside the live workers, or leaves that to chance.
func (f focus) command(drawn int) int {
	named := slices.IndexFunc([]string{"backfill", "redrive", "reset", "pause", "repair"}, f.has)
	if named >= 0 {
		return named
	}
	return drawn
}
