package cli

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"sluice/infra/app"
	"sluice/infra/clickhouse"
	"sluice/infra/definitions"
)

func (s *session) pipelinesCommand() *cobra.Command {
	var (
		revision uint64
		asYAML   bool
	)
	cmd := &cobra.Command{
		Use:   "pipelines",
		Short: "List or remove the pipelines that are defined",
		Long: `List the pipelines that a worker with these settings would run: the stored ones,
or those of --config or Nacos. For how they are doing, run: sluice status`,
		Example: `  sluice pipelines
  sluice pipelines --revision 7 --yaml | sluice apply --prune -    # go back`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, number, err := s.defined(cmd.Context(), revision)
			if err != nil {
				return err
			}
			if asYAML {
				return s.writeYAML(set)
			}
			if number == 0 {
				return s.reportPipelines(set, 0, "")
			}
			return s.reportPipelines(set, number, fmt.Sprintf("This is revision %d.", number))
		},
	}
	cmd.Flags().Uint64Var(&revision, "revision", 0, "list those of this stored revision")
	cmd.Flags().BoolVar(&asYAML, "yaml", false, "write their definitions, as sluice apply takes them")
	cmd.AddCommand(s.removeCommand(), s.revisionsCommand())
	return cmd
}

// defined returns definitions, and their revision if they are the stored ones alone.
func (s *session) defined(ctx context.Context, revision uint64) (definitions.Set, uint64, error) {
	if revision == 0 && app.NamesDefinitions(s.sources) {
		defined, err := app.OpenDefinitions(s.sources, s.log)
		if err != nil {
			return nil, 0, err
		}
		defer defined.Close()
		set, err := app.Patiently(ctx, func() (definitions.Set, error) { return defined.Read(ctx) })
		return set, 0, err
	}
	stored, err := app.OpenStored(s.sources, s.log)
	if err != nil {
		return nil, 0, err
	}
	defer stored.Close()
	return stored.At(ctx, revision)
}

func (s *session) writeYAML(set definitions.Set) error {
	document, err := set.YAML()
	if err == nil {
		_, err = s.stdout.Write(document)
	}
	return err
}

func (s *session) reportPipelines(set definitions.Set, revision uint64, footer string) error {
	report := struct {
		Revision  uint64          `json:"revision,omitempty"`
		Pipelines definitions.Set `json:"pipelines"`
	}{revision, set}
	return s.report(report, func(p *page) {
		rows := [][]string{{"PIPELINE", "TOPICS", "TABLE"}}
		for _, name := range set.Names() {
			rows = append(rows, []string{name, set[name].Settings["TOPICS"].Text, set[name].Settings["TABLE"].Text})
		}
		if len(set) == 0 {
			rows = [][]string{{"No pipeline is defined."}}
		}
		p.table("", rows)
		p.block("", footer)
	})
}

func (s *session) removeCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "remove NAME...",
		Short: "Remove stored pipelines",
		Long: `Store a revision without these pipelines. Workers stop them between batches.
Their progress stays, so one that is applied again goes on where it stopped.`,
		Example: "  sluice pipelines remove clicks",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			return s.edit(cmd.Context(), s.sources, dryRun, func(stored definitions.Set) (definitions.Set, error) {
				next := maps.Clone(stored)
				for _, name := range names {
					if _, ok := stored[name]; !ok {
						return nil, usageError("no pipeline %q is stored, so nothing was removed. To list them, run: sluice pipelines", name)
					}
					delete(next, name)
				}
				return next, nil
			})
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the difference, and store nothing")
	return cmd
}

func (s *session) revisionsCommand() *cobra.Command {
	var most uint16
	cmd := &cobra.Command{
		Use:     "revisions",
		Short:   "Show who changed the stored pipelines, and when",
		Example: "  sluice pipelines revisions --limit 5",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			stored, err := app.OpenStored(s.sources, s.log)
			if err != nil {
				return err
			}
			defer stored.Close()
			revisions, err := stored.Revisions(cmd.Context(), int(most))
			if err != nil {
				return err
			}
			return s.report(map[string][]clickhouse.Revision{"revisions": revisions}, func(p *page) {
				rows := [][]string{{"REVISION", "APPLIED", "BY", "CHANGE"}}
				for _, r := range revisions {
					rows = append(rows, []string{strconv.FormatUint(r.Number, 10), r.At.Format(time.RFC3339), r.By, r.Summary})
				}
				p.table("", rows)
			})
		},
	}
	cmd.Flags().Uint16Var(&most, "limit", 20, "the most revisions to show")
	return cmd
}
