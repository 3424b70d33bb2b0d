package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/handler/status"
	"sluice/offsets"
)

func (s *session) historyCommand() *cobra.Command {
	var (
		filter status.Filter
		kinds  []string
		limit  int
		byHour bool
	)
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Show past batches, errors, halts and actions",
		Long: `Show a pipeline's latest batches, errors, halts and operator actions, oldest
first, or their sums for each hour. The total is of all that match, whatever the
limit, and a batch counts once in it. Times are in UTC.`,
		Example: `  sluice history --from 2031-05-06T02:55 --to 2031-05-06T03:05
  sluice history --kind error,halt,action --from 7d
  sluice history --by-hour --from 24h`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if filter.Kinds, err = entryKinds(kinds); err != nil {
				return err
			} else if limit < 0 {
				return usageError("--limit is %d, but must be 0 or more", limit)
			}
			draw := drawEntries
			if byHour {
				draw, limit = drawHours, 0
			}
			return view(cmd.Context(), s, filter.Period, func(v *status.Viewer) (status.History, error) {
				return v.History(cmd.Context(), filter, limit)
			}, draw)
		},
	}
	flags := cmd.Flags()
	periodFlags(flags, &filter.Period)
	flags.StringSliceVar(&kinds, "kind", nil, "only these `KINDS`: batch, error, halt, action, schema")
	flags.StringVar(&filter.Lane, "lane", "", "only this `LANE`, as status names it")
	flags.IntVar(&limit, "limit", 50, "the most entries to show")
	flags.BoolVar(&byHour, "by-hour", false, "show the sums of each hour instead")
	return cmd
}

func entryKinds(names []string) ([]offsets.EntryKind, error) {
	var kinds []offsets.EntryKind
	for _, name := range names {
		kind := offsets.EntryKind(name)
		if !slices.Contains([]offsets.EntryKind{offsets.EntryBatch, offsets.EntryError, offsets.EntryHalt, offsets.EntryAction, offsets.EntrySchema}, kind) {
			return nil, usageError("--kind is %q, but must be batch, error, halt, action or schema", name)
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}

func drawEntries(p *page, h status.History) {
	var rows [][]string
	for _, e := range h.Entries {
		row := []string{instant(e.Time), string(e.Kind), cmp.Or(e.Lane, "-"), e.Worker}
		detail := e.Message
		if e.Kind == offsets.EntryBatch {
			row = append(row, number(e.Records), number(e.Rows), number(e.Rejected), span(seconds(e.WriteSeconds)))
		} else {
			row = append(row, "", "", "", "")
		}
		if e.Replayed {
			detail += fmt.Sprintf(" (replayed, attempt %d)", e.Attempt)
		}
		rows = append(rows, append(row, strings.TrimSpace(detail+" "+offsets.Describe(e.Ranges))))
	}
	drawTotal(p, h)
	p.section([]string{"TIME", "KIND", "LANE", "WORKER", "RECORDS", "ROWS", "REJECTED", "WRITE", "DETAIL"}, rows)
	if t := h.Total; t.Batches+t.Errors+t.Halts+t.Actions > int64(len(rows)) {
		p.line("These are the latest %d. For more, raise --limit.", len(rows))
	}
}

func drawHours(p *page, h status.History) {
	var rows [][]string
	for _, hour := range h.Hours {
		row := []string{instant(hour.Hour)}
		for _, n := range []int64{hour.Batches, hour.Records, hour.Rows, hour.Rejected, hour.Filtered, hour.Empty, hour.Replays, hour.Errors, hour.Halts, hour.Actions} {
			row = append(row, number(n))
		}
		rows = append(rows, row)
	}
	drawTotal(p, h)
	p.section([]string{"HOUR", "BATCHES", "RECORDS", "ROWS", "REJECTED", "FILTERED", "EMPTY", "REPLAYS", "ERRORS", "HALTS", "ACTIONS"}, rows)
}

func drawTotal(p *page, h status.History) {
	t := h.Total
	if len(h.Hours) == 0 {
		p.line("Pipeline %q has no history that matches.", h.Pipeline)
		return
	}
	p.line("Pipeline %q: %s (%s replayed), %s, %s, %s.", h.Pipeline,
		count(t.Batches, "batch"), number(t.Replays), count(t.Errors, "error"), count(t.Halts, "halt"), count(t.Actions, "action"))
	p.line("%s.", outcome(offsets.Counts(t.Counts)))
}
