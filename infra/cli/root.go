package cli

import (
	"github.com/spf13/cobra"
)

func (s *session) rootCommand(args []string) *cobra.Command {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Load Kafka topics into ClickHouse, exactly once",
		Long: `Sluice loads Kafka topics into a ClickHouse table, exactly once.

With no command it does what "sluice run" does, or "sluice backfill" when
SLUICE_BACKFILL_FROM is set.

Exit codes: 0 done. 1 failed, and running again is safe. 2 wrong usage or
configuration. 3 halted, or the audit found a difference: a person must decide.`,
		Example: `  export SLUICE_KAFKA_BROKERS=localhost:9092 SLUICE_TOPICS=events
  export SLUICE_CLICKHOUSE_DSN=clickhouse://localhost:9000/analytics SLUICE_TABLE=events
  sluice doctor --fix
  sluice run`,
		Version:           s.version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return s.begin() },
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s.wantsBackfill() {
				return s.backfill(cmd.Context())
			}
			return s.run(cmd.Context())
		},
	}
	// Cobra takes nil for the process's own arguments.
	root.SetArgs(append([]string{}, args...))
	root.SetOut(s.stdout)
	root.SetErr(s.stderr)
	root.PersistentFlags().BoolVar(&s.json, "json", false, "write the report as JSON")
	root.PersistentFlags().BoolVarP(&s.yes, "yes", "y", false, "answer yes to any question")
	s.addSettingFlags(root, args)
	s.addCommands(root)
	root.SetUsageTemplate(root.UsageTemplate() + settingsHint)
	return root
}

func (s *session) addCommands(root *cobra.Command) {
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Load",
		s.runCommand(),
		s.backfillCommand(),
		s.redriveCommand(),
		s.reloadCommand(),
	)
	group("Set up",
		s.previewCommand(),
		s.doctorCommand(),
	)

	group("See",
		s.statusCommand(),
		s.historyCommand(),
		s.deadLettersCommand(),
		s.auditCommand(),
	)

	group("Steer",
		s.pauseCommand(),
		s.resumeCommand(),
		s.restartCommand(),
		s.shutdownCommand(),
		s.resetCommand(),
		s.resolveCommand(),
		s.forgetCommand(),
	)
	group("Many pipelines",
		s.applyCommand(),
		s.pipelinesCommand(),
		s.importCommand(),
	)
	root.AddCommand(s.versionCommand(), s.completionCommand(), settingsTopic())
}
