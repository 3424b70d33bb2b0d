package cli

import (
	"github.com/spf13/cobra"

	"sluice/infra/definitions"
	"sluice/infra/sinker"
)

func (s *session) importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE",
		Short: "Turn clickhouse_sinker's configuration into definitions",
		Long: `Read clickhouse_sinker's configuration, in JSON or Hjson, and write definitions
to standard output. Each task becomes a pipeline that goes on from the commits of
the task's consumer group. What could not be carried over is listed on standard
error, and in comments at the top. It connects to nothing, and copies no secret.
FILE may be - for standard input.
From Nacos, import a saved copy, and publish the result under a new data id.

Each pipeline gets on_bad_value: default, which stores a zero or a border for a
bad value, as clickhouse_sinker does. But a missing field takes its column's
DEFAULT, and a message that does not parse is a dead letter.`,
		Example: "  sluice import sinker.hjson > pipelines.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, data, err := s.readInput(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			set, notes, err := sinker.Import(data)
			if err != nil {
				return usageError("%s cannot be imported: %w", name, err)
			}
			return s.reportImport(set, notes)
		},
	}
}

func (s *session) reportImport(set definitions.Set, notes []sinker.Note) error {
	report := struct {
		Pipelines definitions.Set `json:"pipelines"`
		Notes     []sinker.Note   `json:"notes"`
	}{set, notes}
	err := s.report(report, func(p *page) {
		for _, note := range notes {
			s.log.Warn("not carried over as it was: "+note.Message, "path", note.Path)
			p.line("# %s: %s", note.Path, note.Message)
		}
	})
	if err != nil || s.json {
		return err
	}
	return s.writeYAML(set)
}
