package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/handler/audit"
	"sluice/infra/app"
	"sluice/infra/config"
	"sluice/offsets"
)

func (s *session) auditCommand() *cobra.Command {
	var from, to string
	var partitions []string
	var fix bool
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Compare the table and the dead letters with Kafka, offset by offset",
		Long: `Read again all that the pipeline has passed and Kafka still has, and check that
each record is in the table once, or in the dead letters, or was skipped on
purpose. List what is missing or repeated, and exit 3 on any difference.

It is safe while workers run. It needs the workers' settings, and says what it
could not check. A TIME is RFC 3339, a date, epoch seconds or milliseconds, or a
span back from now (36h, 7d).

It writes nothing without --fix. With that, it shows what it will do to the table
and to each view's target, asks, and replaces the rows of the records that are
missing or repeated. If it is stopped, run it again.

Where a difference may come from:
  missing     a DELETE, a dropped partition, deleted letters, a widened filter
  repeated    a reset, --again or a replay (see history), a second pipeline
  unexpected  a loader that read uncommitted records, a narrowed filter

Without _row, a repeat within a message can hide a missing row. On a large
table, an index spares most of the scan:
  ALTER TABLE orders ADD INDEX by_offset _offset TYPE minmax;
  ALTER TABLE orders MATERIALIZE INDEX by_offset;`,
		Example: `  sluice audit
  sluice audit --from 24h --fix
  sluice audit --from 2031-05-01 --to 2031-05-02 --partition orders/3 --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := auditRequest(from, to, partitions, time.Now())
			if err != nil {
				return err
			}
			return s.once(cmd.Context(), config.ToLoad(), func(p *app.Pipeline) error {
				auditor := audit.Auditor{
					Pipeline: p.Options.Pipeline, Codec: p.Codec,
					Kafka: p.Kafka, Store: p.Store, Target: p.DB.Audited(), DeadLetters: p.DeadLetters,
					Runtime: p.Runtime, Log: p.Log, Patience: p.Patience,
				}
				var report audit.Report
				if fix {
					report, err = auditor.Fix(cmd.Context(), request, p.Pipeline, s.announce(cmd.Context()))
				} else {
					report, err = auditor.Run(cmd.Context(), request)
				}
				if err != nil {
					return err
				}
				return s.reportAudit(&report, fix)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&from, "from", "earliest", "start at this `TIME`")
	flags.StringVar(&to, "to", "latest", "end before this `TIME`")
	flags.StringSliceVar(&partitions, "partition", nil, "check only this `TOPIC/NUMBER` (may be repeated)")
	flags.BoolVar(&fix, "fix", false, "load the rows that are missing, and remove those that are there twice")
	return cmd
}

func auditRequest(from, to string, partitions []string, now time.Time) (request audit.Request, err error) {
	if request.From, err = handler.ParsePoint(from, handler.Earliest); err != nil {
		return request, usageError("--from: %w", err)
	}
	if request.To, err = handler.ParsePoint(to, handler.Latest); err != nil {
		return request, usageError("--to: %w", err)
	}
	timed := request.From.Kind == handler.AtTime && request.To.Kind == handler.AtTime
	if timed && !request.From.Time(now).Before(request.To.Time(now)) {
		return request, usageError("--from %s is not before --to %s, so the range is empty", from, to)
	}
	for _, text := range partitions {
		topic, number, _ := strings.Cut(text, "/")
		partition, err := strconv.ParseInt(number, 10, 32)
		if err != nil {
			return request, usageError("--partition is %q, but must be a topic and a number, such as orders/3", text)
		}
		request.Partitions = append(request.Partitions, offsets.Key{Topic: topic, Partition: int32(partition)})
	}
	return request, nil
}

func (s *session) reportAudit(report *audit.Report, fixed bool) error {
	if err := s.report(report, func(p *page) { drawAudit(p, report) }); err != nil || !report.Differs() {
		return err
	}
	next := "Nothing was changed. To mend what is missing or repeated, run: sluice audit --fix"
	if fixed {
		next = "That is what --fix could not mend. A reload removes the rows of records that give none now. " +
			"Rows whose records Kafka cannot give back are yours to delete"
	}
	return decideError{fmt.Errorf("%s differs from Kafka: %s missing, %s repeated, %s unexpected. %s",
		report.Table, count(report.Missing.Count, "record"), number(report.Repeated.Count), number(report.Unexpected.Count), next)}
}

func drawAudit(p *page, r *audit.Report) {
	p.line("Pipeline %q: %s at %s, which should give %s in %s.",
		r.Pipeline, count(r.Records, "record"), count(r.Checked.Count, "offset"), count(r.Rows, "row"), r.Table)
	var rows [][]string
	tally := func(what string, n int64) {
		if n > 0 {
			rows = append(rows, []string{what, number(n)})
		}
	}
	tally("in the table, once", r.InTable)
	tally("in the dead letters", r.DeadLettered)
	tally("filtered by SLUICE_MATCH or the transform", r.Filtered)
	tally("discarded from the dead letters", r.Discarded)
	tally("tombstones and empty messages", r.Empty)
	tally("unverified", r.Unverified)
	tally("in the table, and since compacted away in Kafka", r.Compacted)
	p.table("  ", rows)

	list := func(heading string, set audit.Offsets) {
		p.ranges(heading, set.Ranges)
		if len(set.Ranges) == audit.MaxRanges {
			p.line("  Those are the first %s, of %s in all.", count(audit.MaxRanges, "range"), count(set.Count, "offset"))
		}
	}
	list("Missing", r.Missing)
	list("Repeated", r.Repeated)
	list("Unexpected, with rows where there should be none", r.Unexpected)
	list("Not checked, because a reset or resolve skipped them", r.Skipped)
	list("Not checked, because Kafka no longer has them", r.Gone)
	list("Not checked, because they are being loaded again", r.InFlight)
	for _, sentence := range r.Limits {
		p.line("%s", sentence)
	}
	if r.TableRows != nil {
		p.line("The table holds %s in all, which includes any from other ranges or writers.", count(*r.TableRows, "row"))
	}
	switch {
	case r.Differs():
	case r.Checked.Count == 0:
		p.line("There was nothing to check.")
	case len(r.Limits) > 0:
		p.line("No difference in what could be checked.")
	default:
		p.line("No difference.")
	}
}
