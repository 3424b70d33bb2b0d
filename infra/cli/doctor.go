package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/infra/app"
	"sluice/infra/clickhouse"
	"sluice/infra/config"
)

func (s *session) doctorCommand() *cobra.Command {
	var fix bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check all that the promise rests on, and mend the tables",
		Long: `Check the table's engine and window, its views, keys and columns, the grants, the
brokers and topics, and the pipeline's state. Print the SQL that mends what is
unsafe, or run it with --fix.

--fix only widens windows, to 10,000 blocks and 7 days, and creates missing
tables. A window deduplicates the table's other writers too, so first run this
without --fix, which names them.

It exits 2 if something is unsafe or wrong, 3 if the pipeline is halted, and 1 if
a check could not be made.`,
		Example: `  sluice doctor
  sluice doctor --fix`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return s.once(cmd.Context(), config.Needs{"CLICKHOUSE_DSN", "TABLE"}, func(p *app.Pipeline) error {
				findings := p.Checkup(cmd.Context(), fix)
				verdict := judge(findings, fix)
				report := struct {
					Pipeline string               `json:"pipeline"`
					OK       bool                 `json:"ok"`
					Findings []clickhouse.Finding `json:"findings"`
				}{p.Options.Pipeline, verdict == nil, findings}
				return errors.Join(verdict, s.report(report, func(out *page) { drawFindings(out, findings) }))
			})
		},
	}
	cmd.Flags().BoolVar(&fix, "fix", false, "run the SQL that mends the tables")
	return cmd
}

// judge turns the worst finding into the error that ends the command.
func judge(findings []clickhouse.Finding, fixed bool) error {
	has := func(level clickhouse.Level, mendable bool) bool {
		return slices.ContainsFunc(findings, func(f clickhouse.Finding) bool { return f.Level == level && (!mendable || f.SQL != "") })
	}
	switch {
	case has(clickhouse.Unsafe, true) && !fixed:
		return usageError("a worker would refuse to run. To run the SQL in the report: sluice doctor --fix")
	case has(clickhouse.Unsafe, false):
		return usageError("a worker would refuse to run: see what the report marks as unsafe")
	case has(app.Halted, false):
		return decideError{errors.New("the pipeline is halted. For the ways out, run: sluice resolve")}
	case has(app.Unknown, false):
		return errors.New("not every check could be made: see what the report marks as unknown")
	}
	return nil
}

func drawFindings(p *page, findings []clickhouse.Finding) {
	const indent = "         "
	for _, f := range findings {
		check := f.Check
		if f.Server != "" {
			check += " on " + f.Server
		}
		first, rest, _ := strings.Cut(f.Message, "\n")
		p.line("%-8s %s: %s", f.Level, check, first)
		p.block(indent, rest)
		// The definitions of tables that were just created would bury the rest.
		if f.Level != clickhouse.Fixed || !strings.HasPrefix(f.SQL, "CREATE") {
			p.block(indent+"  ", f.SQL)
		}
	}
}
