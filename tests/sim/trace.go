package sim

import (
	"fmt"
	"log/slog"
	"strings"

	"sluice/offsets"
)

// tracef tells one line of the run, with its time and its process.
func (w *world) tracef(format string, args ...any) {
	if w.trace == nil {
		return
	}
	who := "-"
	if w.running != nil {
		who = w.running.proc.name
	}
	_, _ = fmt.Fprintf(w.trace, "%8.3f %-9s %s\n", w.now.Seconds(), who, fmt.Sprintf(format, args...))
}

// traceWriter takes the handler's log into the trace.
type traceWriter struct{ *world }

func (t traceWriter) Write(line []byte) (int, error) {
	t.tracef("%s", strings.TrimSpace(string(line)))
	return len(line), nil
}

func dropTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
		return slog.Attr{}
	}
	return a
}

// traceRows spells a state, but only when it is printed.
type traceRows []offsets.Row

func (rows traceRows) String() string {
	state, err := offsets.Decode(pipelineName, rows)
	if err != nil {
		return err.Error()
	}
	var out strings.Builder
	for _, lane := range state.Lanes {
		fmt.Fprintf(&out, "%s %v", lane.Name, state.Todo(lane.Name))
		if lane.Halt != nil {
			fmt.Fprintf(&out, " HALTED(%s)", lane.Halt.Kind)
		}
		out.WriteString("; ")
	}
	for _, b := range state.Pending {
		fmt.Fprintf(&out, "pending %s %v attempt %d (%s) by %s helper %q; ", b.Lane, b.Ranges(), b.Attempt.Number, b.Attempt.Send, b.Attempt.Worker, b.Attempt.Helper)
	}
	if state.Paused {
		out.WriteString("paused")
	}
	return out.String()
}
