package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sluice/infra/app"
	"sluice/infra/config"
)

func (s *session) runCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Load until stopped",
		Long: `Load the topics into the table until stopped, or until --idle-exit or
--max-runtime ends it. Any number of workers may run the same pipeline.

With --config, with Nacos, or with only the DSN after "sluice apply", it runs all
of the pipelines that are defined there, or the one that --pipeline names.

SIGTERM or Ctrl-C finishes the batches in hand and leaves the group. A second
signal ends the process at once, which is safe too.`,
		Example: `  sluice run --kafka-brokers localhost:9092 --topics events \
    --clickhouse-dsn clickhouse://localhost:9000/analytics --table events
  sluice run --idle-exit 30s
  sluice run --config pipelines.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s.wantsBackfill() {
				return usageError("a SLUICE_BACKFILL_ setting is given, but the command is run. Unset it, or run: sluice backfill")
			}
			return s.run(cmd.Context())
		},
	}
}

func (s *session) run(ctx context.Context) error {
	if app.HasDefinitions(s.sources) {
		return s.runDefined(ctx)
	}
	settings, err := s.sources.Load(config.ToLoad())
	if err != nil {
		return err
	}
	deregister, err := s.process(settings).Register(ctx, settings, s.version)
	if err != nil {
		return err
	}
	defer deregister()
	return s.serve(ctx, config.ToLoad(), func(p *app.Pipeline) error { return p.Run(ctx) })
}

func (s *session) runDefined(ctx context.Context) error {
	defined, err := app.OpenDefinitions(s.sources, s.log)
	if err != nil {
		return err
	}
	defer defined.Close()
	process := s.process(defined.Settings)
	deregister, err := process.Register(ctx, defined.Settings, s.version)
	if err != nil {
		return err
	}
	defer deregister()
	return process.Supervise(ctx, defined)
}
