package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/handler/status"
	"sluice/offsets"
)

// unknown stands for what could not be seen. A note says why.
const unknown = "?"

func drawOverview(p *page, statuses []status.Status) {
	if len(statuses) == 0 {
		p.line("No pipeline has run yet. If their state is in another database, set SLUICE_STATE_DATABASE.")
		return
	}
	rows := [][]string{{"PIPELINE", "STATE", "WORKERS", "LAG", "LAG TIME", "ROWS/S", "REJECTED/H", "PENDING", "TABLE"}}
	var notes []string
	for _, s := range statuses {
		workers := unknown
		if s.Workers != nil {
			workers = strconv.Itoa(len(s.Workers))
		}
		rows = append(rows, []string{
			s.Pipeline, string(s.State), workers, maybeNumber(s.LagRecords), maybeSpan(s.LagSeconds),
			rate(s.RowsPerSecond), number(s.LastHour.Rejected), strconv.Itoa(len(s.Pending)), s.Table,
		})
		if s.Halt != nil {
			notes = append(notes, fmt.Sprintf("%s is halted (%s): %s", s.Pipeline, s.Halt.Kind, s.Halt.Message))
		}
		if s.Stall != nil {
			notes = append(notes, fmt.Sprintf("%s is stalled (%s): %s", s.Pipeline, s.Stall.Cause, s.Stall.Message))
		}
		for _, note := range s.Notes {
			if slices.ContainsFunc(statuses, func(other status.Status) bool { return !slices.Contains(other.Notes, note) }) {
				note = s.Pipeline + ": " + note
			}
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	p.table("", rows)
	drawNotes(p, notes)
}

func drawStatus(p *page, s status.Status) {
	if s.State == status.New {
		p.line("Pipeline %q is new: no worker has run it yet. If one has, its state is lost: run sluice resolve. To list those that have run: sluice status --all", s.Pipeline)
		return
	}
	p.line("Pipeline %q is %s, at %s.", s.Pipeline, s.State, instant(s.Time))
	if s.Halt != nil {
		p.block("  ", fmt.Sprintf("%s: %s", s.Halt.Kind, s.Halt.Message))
	}
	if s.Stall != nil {
		p.block("  ", fmt.Sprintf("Stalled on %s (%s): %s", count(int64(len(s.Stall.Keys)), "partition"), s.Stall.Cause, s.Stall.Message))
	}
	if s.Paused {
		p.line("  To end its pause, run: sluice resume")
	}
	if len(s.Lanes) > 0 {
		p.table("  ", statusFacts(s))
	}
	drawPartitions(p, s.Partitions)
	drawMembers(p, s.Workers)
	drawPending(p, s.Pending)
	drawLanes(p, s.Lanes)
	drawNotes(p, s.Notes)
}

func statusFacts(s status.Status) [][]string {
	facts := [][]string{{"Loads", fmt.Sprintf("%s (%s) into %s", strings.Join(s.Topics, ", "), s.Format, s.Table)}}
	if s.Workers != nil {
		facts = append(facts, []string{"Workers", fmt.Sprintf("%d in group %s", len(s.Workers), s.Group)})
	}
	if s.LagRecords != nil {
		facts = append(facts, []string{"Lag", count(*s.LagRecords, "record") + ", " + maybeSpan(s.LagSeconds)})
	}
	var fresh []string
	for _, known := range []struct {
		what string
		at   *time.Time
	}{{"complete up to", s.Freshness.CompleteTo}, {"newest record", s.Freshness.NewestRecord}, {"last batch", s.Freshness.LastBatch}} {
		if known.at != nil {
			fresh = append(fresh, fmt.Sprintf("%s %s ago", known.what, span(max(0, s.Time.Sub(*known.at)))))
		}
	}
	facts = append(facts,
		[]string{"Freshness", cmp.Or(strings.Join(fresh, ", "), "nothing is loaded yet")},
		[]string{"Last minute", fmt.Sprintf("%s rows/s in %s, %s rejected",
			rate(s.RowsPerSecond), count(s.LastMinute.Batches, "batch"), number(s.LastMinute.Rejected))},
		[]string{"Last hour", outcome(offsets.Counts(s.LastHour.Counts))})
	if e := s.LastError; e != nil {
		facts = append(facts, []string{"Last error", instant(e.Time) + " " + e.Message})
	}
	return facts
}

func drawPartitions(p *page, partitions []status.Partition) {
	var rows [][]string
	for _, part := range partitions {
		// Offsets have no separators, so that they can be pasted into a reset.
		end := unknown
		if part.End != nil {
			end = strconv.FormatInt(*part.End, 10)
		}
		rows = append(rows, []string{
			part.String(), strconv.FormatInt(part.Position, 10), end,
			maybeNumber(part.LagRecords), maybeSpan(part.LagSeconds), cmp.Or(part.Worker, "-"),
		})
	}
	p.section([]string{"PARTITION", "POSITION", "END", "LAG", "LAG TIME", "WORKER"}, rows)
}

func drawMembers(p *page, members []status.Worker) {
	var rows [][]string
	for _, m := range members {
		rows = append(rows, []string{m.ClientID, m.Address, strconv.Itoa(m.Partitions), ""})
		if m.Foreign {
			rows[len(rows)-1][3] = "not named as one of sluice's workers"
		}
	}
	p.section([]string{"GROUP MEMBER", "ADDRESS", "PARTITIONS"}, rows)
}

func drawPending(p *page, pending []status.Pending) {
	var rows [][]string
	for _, b := range pending {
		rows = append(rows, []string{
			fmt.Sprint(b.ID), b.Lane, span(seconds(b.AgeSeconds)), number(b.Records), strconv.Itoa(b.Attempt), b.Worker, offsets.Describe(b.Ranges),
		})
	}
	p.section([]string{"PENDING BATCH", "LANE", "AGE", "RECORDS", "ATTEMPT", "WORKER", "RANGES"}, rows)
}

func drawLanes(p *page, lanes []status.Lane) {
	var rows [][]string
	for _, lane := range lanes {
		left := "-"
		// A redrive's offsets include all those between its letters.
		if lane.Name != offsets.Live && lane.Name != offsets.Redrive {
			left = number(lane.Remaining) + " of " + number(lane.Span)
		}
		rows = append(rows, []string{lane.Name, string(lane.State), left, number(lane.Total.Rows), number(lane.Total.Rejected)})
	}
	p.section([]string{"LANE", "STATE", "OFFSETS LEFT", "ROWS", "REJECTED"}, rows)
}

func drawNotes(p *page, notes []string) {
	if len(notes) > 0 {
		p.line("")
		p.block("", strings.Join(notes, "\n"))
	}
}

func maybeNumber(n *int64) string {
	if n == nil {
		return unknown
	}
	return number(*n)
}

func maybeSpan(s *float64) string {
	if s == nil {
		return unknown
	}
	return span(seconds(*s))
}

// rate keeps a trickle from showing as 0.
func rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return strconv.FormatFloat(perSecond, 'f', 2, 64)
	}
	return number(int64(perSecond))
}
