package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"sluice/handler"
	"sluice/handler/preview"
	"sluice/infra/config"
)

// mostPreviewed bounds a preview's sample, which is held in memory.
const mostPreviewed = 100_000

type previewFlags struct {
	request   preview.Request
	from      string
	partition int32
	offset    int64
	sql       bool
}

func (s *session) previewCommand() *cobra.Command {
	var f previewFlags
	cmd := &cobra.Command{
		Use:   "preview",
		Short: "Show messages and the rows they would become, or propose a table",
		Long: `Read a sample of the topics, and show some messages beside the rows or the reject
that each would give. With no table yet, propose one that would hold the sample.
It joins no group, moves no offset and writes nothing. It exits 2, after its report,
if a worker would refuse the table or the transform for more than its window.
Rejects do not change the exit code.

ClickHouse computes the rows shown, with the transform, defaults and
constraints, but no views. The summary counts the whole sample, before those.

A proposal needs only Kafka. Its types come from the messages' schema, or else
are guessed from the sample. Its engine is not replicated.`,
		Example: `  sluice preview
  sluice preview --from latest --show 20
  sluice preview --partition 3 --offset 1200 --show 1
  sluice preview --sql | clickhouse client`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("partition") {
				f.request.Partition = &f.partition
			}
			if cmd.Flags().Changed("offset") {
				f.request.Offset = &f.offset
			}
			return s.preview(cmd.Context(), f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "start at earliest, a `TIME` or committed, or take the latest messages (default: as SLUICE_START)")
	flags.Int32Var(&f.partition, "partition", 0, "read only this partition")
	flags.Int64Var(&f.offset, "offset", 0, "start at this offset")
	flags.IntVar(&f.request.Sample, "sample", preview.DefaultSample, "the number of messages to read")
	flags.IntVar(&f.request.Show, "show", 5, "the number of messages to show, and of further rejects")
	flags.BoolVar(&f.request.Propose, "propose", false, "propose a table even if it exists")
	flags.BoolVar(&f.sql, "sql", false, "write only the proposed CREATE TABLE")
	return cmd
}

func (f previewFlags) check(settings *config.Settings) (preview.Request, error) {
	req := f.request
	if err := req.From.UnmarshalText([]byte(f.from)); err != nil {
		return req, usageError("--from: %w", err)
	}
	if req.From.Kind == "" {
		req.From = settings.Options.Start
	}
	if f.sql {
		req.Propose, req.Show = true, 0
	}
	switch {
	case req.Sample < 1 || req.Sample > mostPreviewed:
		return req, usageError("--sample is %d, but must be from 1 to %d", req.Sample, mostPreviewed)
	case req.Show < 0:
		return req, usageError("--show is %d, but must be 0 or more", req.Show)
	case f.offset < 0:
		return req, usageError("--offset is %d, but must be 0 or more; for the last messages, use --from latest", f.offset)
	case req.Offset != nil && f.from != "":
		return req, usageError("--from and --offset both say where to start: keep one")
	case req.From.Kind == handler.Committed && settings.Options.Group == "" && settings.Options.StartGroup == "":
		return req, usageError("--from committed needs a group: set SLUICE_TABLE or SLUICE_KAFKA_GROUP")
	}
	req.Sample = min(max(req.Sample, req.Show), mostPreviewed)
	return req, nil
}

func (s *session) preview(ctx context.Context, f previewFlags) error {
	settings, err := s.settings(ctx, config.Needs{"KAFKA_BROKERS", "TOPICS"})
	if err != nil {
		return err
	}
	req, err := f.check(settings)
	if err != nil {
		return err
	}
	found, err := s.process(settings).Preview(ctx, settings, req)
	if err != nil {
		return err
	}
	report := newPreviewReport(found, settings)
	switch {
	case !f.sql:
		return cmp.Or(s.report(report, report.draw), found.Refusal)
	case report.CreateTable == "":
		return errors.New("no message of the sample gave a field, so there is no table to propose; to see why, run: sluice preview")
	}
	return s.report(report, func(p *page) { p.block("", report.CreateTable) })
}
