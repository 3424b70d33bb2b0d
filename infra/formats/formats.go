// Package formats builds the codec that a pipeline's settings describe.
//
// A new format gets a name in Config.Format, its settings embedded in Config, and a case
// in open. One with a registry uses schema.NewCache and schema.NewDecoder.
package formats

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"sluice/coerce"
	"sluice/coerce/avro"
	"sluice/coerce/json"
	"sluice/coerce/otlp"
	"sluice/coerce/protobuf"
	"sluice/coerce/raw"
	"sluice/coerce/schema"
	"sluice/handler"
	"sluice/infra/registry"
)

// Open returns the codec. A schema in a file or at a URL is read and compiled now;
// a registry is not asked until a message names a schema.
//
// Its error is a *handler.AwayError for a URL that does not answer, and else a
// *handler.ConfigError.
func Open(ctx context.Context, config Config, options coerce.Options, log *slog.Logger) (*coerce.Codec, error) {
	config.Envelope = options.Envelope
	if options.Envelope.IsOTLP() {
		options.Envelope = coerce.NoEnvelope
	}
	if err := config.Validate(); err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	format, err := config.open(ctx, log)
	if _, away := errors.AsType[*handler.AwayError](err); away {
		return nil, err
	}
	if err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	codec, err := coerce.NewCodec(format, options)
	if err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	return codec, nil
}

func (c Config) open(ctx context.Context, log *slog.Logger) (coerce.Format, error) {
	if c.Envelope.IsOTLP() {
		return otlp.Format{Traces: c.Envelope == coerce.OTLPTraces, JSON: c.Format != Protobuf}, nil
	}
	switch c.Format {
	case JSON, "":
		return schema.JSON{Format: json.Format{}}.In(c.Dialect()), nil
	case CSV, TSV:
		return c.delimited()
	case Raw:
		return raw.Format{}, nil
	case Avro, Protobuf:
		// Pipelines may share a registry's settings, so one's own schema comes first.
		switch {
		case len(c.Schema) > 0:
		case c.hasRegistry():
			return c.registered(log)
		default:
			return avro.NewSelfDescribing(), nil
		}
		format, err := c.fromFiles(ctx, log)
		if err != nil {
			return nil, fmt.Errorf("SLUICE_SCHEMA: %w", err)
		}
		return format, nil
	}
	return nil, fmt.Errorf("SLUICE_FORMAT is %q, which is not a format", c.Format)
}

func (c Config) registered(log *slog.Logger) (coerce.Format, error) {
	client, err := registry.Open(c.Registry, time.Now, log)
	switch {
	case err != nil:
		return nil, err
	case c.Format == Avro:
		return avro.NewRegistered(client), nil
	}
	return protobuf.NewRegistered(client, c.ProtobufOptions), nil
}
