package cli

import (
	"context"
	"io"
	"maps"
	"os"
	"os/user"

	"github.com/spf13/cobra"

	"sluice/infra/app"
	"sluice/infra/config"
	"sluice/infra/definitions"
)

func (s *session) applyCommand() *cobra.Command {
	var prune, dryRun, check bool
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Check definitions, and store them in ClickHouse",
		Long: `Check the pipelines that a YAML or JSON file defines, show how they differ from
the stored ones, and store them as a new revision. Workers that have only the DSN
pick that up within seconds. FILE may be - for standard input.

Stored pipelines that the file lacks are kept, unless --prune is given. They are
stored where the DSN points: that of a flag or variable, or else the one that all
of the file's pipelines share. A worker's DSN, with its login, serves only the
stored pipelines that have none.

Anchors and << work in the file, and top-level keys that start with x- are
ignored. Under kafka and clickhouse, a key may leave out that word.`,
		Example: `  sluice apply pipelines.yaml --check
  sluice apply pipelines.yaml --dry-run
  sluice apply pipelines.yaml --prune`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			set, err := s.readDefinitions(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if check {
				return s.reportPipelines(set, 0, "The definitions are good.")
			}
			sources, err := storeOf(s.sources, set)
			if err != nil {
				return err
			}
			return s.edit(cmd.Context(), sources, dryRun, func(stored definitions.Set) (definitions.Set, error) {
				next := definitions.Set{}
				if !prune {
					maps.Copy(next, stored)
				}
				maps.Copy(next, set)
				return next, nil
			})
		},
	}
	cmd.Flags().BoolVar(&prune, "prune", false, "remove the stored pipelines that the file lacks")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the difference, and store nothing")
	cmd.Flags().BoolVar(&check, "check", false, "only check the file, and connect to nothing")
	return cmd
}

// readInput reads a file, or with - standard input. It returns a name for errors.
func (s *session) readInput(ctx context.Context, path string) (name string, data []byte, err error) {
	if path == "-" {
		data, err = io.ReadAll(io.LimitReader(s.stdin, definitions.MaxBytes+1))
		return "stdin", data, err
	}
	data, err = definitions.File(path).Read(ctx)
	return path, data, err
}

func (s *session) readDefinitions(ctx context.Context, path string) (definitions.Set, error) {
	name, data, err := s.readInput(ctx, path)
	if err != nil {
		return nil, err
	}
	set, err := definitions.Parse(name, data)
	if err != nil {
		return nil, err
	}
	// This shell's variables are not the workers'.
	return set, set.Check(config.Sources{})
}

// storeOf falls back on the target that all pipelines share.
func storeOf(sources config.Sources, set definitions.Set) (_ config.Sources, err error) {
	if !sources.Has("CLICKHOUSE_DSN") {
		sources.Definition, err = set.Shared().Connection().Values()
	}
	return sources, err
}

// edit changes the stored definitions, and reports the difference.
func (s *session) edit(ctx context.Context, sources config.Sources, dryRun bool, change func(definitions.Set) (definitions.Set, error)) error {
	stored, err := app.OpenStored(sources, s.log)
	if err != nil {
		return err
	}
	defer stored.Close()
	edited, err := stored.Change(ctx, app.Edit{Make: change, By: operator(), DryRun: dryRun})
	if err != nil {
		return err
	}
	return s.report(edited, func(p *page) {
		for _, c := range edited.Changes {
			drawDefinitionChange(p, c)
		}
		switch {
		case edited.Stored:
			p.line("Stored revision %d.", edited.Revision)
		case len(edited.Changes) == 0:
			p.line("No difference from revision %d. Nothing was stored.", edited.Revision)
		default:
			p.line("This was a dry run. Nothing was stored.")
		}
	})
}

func drawDefinitionChange(p *page, c definitions.Change) {
	switch c.Action {
	case definitions.Removed:
		p.line("- %s (its progress and its rows stay)", c.Pipeline)
		return
	case definitions.Added:
		p.line("+ %s", c.Pipeline)
	case definitions.Changed:
		p.line("~ %s", c.Pipeline)
	}
	for _, setting := range c.Settings {
		if setting.Old != "" {
			p.line("    - %s: %s", setting.Key, setting.Old)
		}
		if setting.New != "" {
			p.line("    + %s: %s", setting.Key, setting.New)
		}
	}
	if c.Warning != "" {
		p.line("    ! %s", c.Warning)
	}
}

// operator is user@host, as far as the system tells.
func operator() string {
	name, _ := os.Hostname()
	if current, err := user.Current(); err == nil {
		return current.Username + "@" + name
	}
	return name
}
