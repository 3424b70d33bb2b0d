package app

import (
	"cmp"
	"context"

	"sluice/coerce"
	"sluice/handler/preview"
	"sluice/infra/clickhouse"
	"sluice/infra/config"
	"sluice/infra/formats"
	"sluice/infra/kafka"
)

// Preview reports on a sample of the topics. It needs no ClickHouse, and no table.
func (p *Process) Preview(ctx context.Context, settings *config.Settings, req preview.Request) (preview.Report, error) {
	codec, err := formats.Open(ctx, settings.Format, settings.Values, p.Log)
	if err != nil {
		return preview.Report{}, err
	}
	client, err := kafka.Open(settings.Kafka, p.ClientID, p.Log)
	if err != nil {
		return preview.Report{}, err
	}
	defer client.Close()
	job := p.previewer(settings, client, codec)
	refusal := func() error { return nil }
	if settings.ClickHouse.DSN != "" {
		db, err := clickhouse.Open(settings.ClickHouse, settings.Options.Pipeline, p.Log)
		if err != nil {
			return preview.Report{}, err
		}
		defer db.Close()
		db.Follow(job, settings.Options.Start)
		job.Server, refusal = db.Preview(), db.Refusal
	}
	report, err := Patiently(ctx, func() (preview.Report, error) { return job.Run(ctx, req) })
	report.Refusal = refusal()
	return report, err
}

func (p *Process) previewer(settings *config.Settings, client preview.Kafka, codec *coerce.Codec) *preview.Preview {
	return &preview.Preview{
		Topics: settings.Options.Topics, Group: cmp.Or(settings.Options.StartGroup, settings.Options.Group), Kafka: client,
		Codec: codec, Raw: settings.Format.Format == formats.Raw, Envelope: settings.Values.Envelope, Now: p.Runtime.Now(),
	}
}
