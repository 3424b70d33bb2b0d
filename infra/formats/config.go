package formats

import (
	"errors"
	"fmt"
	"strings"

	"sluice/coerce"
	"sluice/coerce/csv"
	"sluice/coerce/protobuf"
	"sluice/coerce/schema"
	"sluice/infra/endpoint"
	"sluice/infra/registry"
)

// The values of FORMAT.
const (
	JSON     = "json"
	CSV      = "csv"
	TSV      = "tsv"
	Raw      = "raw"
	Avro     = "avro"
	Protobuf = "protobuf"
)

// The settings of single formats, under names by which they can be embedded together.
type (
	// CSVOptions are the settings of CSV and TSV.
	CSVOptions = csv.Options
	// ProtobufOptions are the settings of Protobuf.
	ProtobufOptions = protobuf.Options
	// Registry is the settings of the Schema Registry.
	Registry = registry.Config
)

// Config is the format of a pipeline's messages, and every format's settings.
type Config struct {
	Format string   `envconfig:"FORMAT" default:"json" oneof:"json,csv,tsv,raw,avro,protobuf" desc:"The format of the messages."`
	Schema []string `envconfig:"SCHEMA" desc:"For Avro or Protobuf without a registry: the schema's file or URL, as event.avsc or event.proto:Message. Avro files whose types it uses go before it, comma-separated."`

	CSVOptions
	ProtobufOptions
	Registry

	// Envelope repeats that of coerce.Options, since OTLP brings its own schema.
	Envelope coerce.Envelope
}

// Validate returns one error for each wrong setting, joined.
func (c Config) Validate() error {
	errs := []error{c.Registry.Validate()}
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	if c.Envelope.IsOTLP() {
		check(c.Format == "" || c.Format == JSON || c.Format == Protobuf, "SLUICE_FORMAT is %s, but SLUICE_ENVELOPE=%s needs json or protobuf", c.Format, c.Envelope)
		check(len(c.Schema) == 0, "SLUICE_SCHEMA is set, but SLUICE_ENVELOPE=%s has its schema built in", c.Envelope)
		return errors.Join(errs...)
	}
	switch c.Format {
	case CSV, TSV:
		_, err := c.delimited()
		errs = append(errs, err)
	case Protobuf:
		check(len(c.Schema) > 0 || c.hasRegistry(), "SLUICE_FORMAT is %s, so SLUICE_SCHEMA_REGISTRY_URL or SLUICE_SCHEMA must say where the schema is", c.Format)
	}
	for i, location := range c.Schema {
		check(!strings.Contains(location, "://") || endpoint.HTTP(location) != nil, "SLUICE_SCHEMA: entry %d is neither a file's path nor a URL such as https://host/order.avsc", i+1)
	}
	check(len(c.Schema) == 0 || c.Format == Avro || c.Format == Protobuf, "SLUICE_SCHEMA is set, but is used only when SLUICE_FORMAT is avro or protobuf")
	check(len(c.Schema) < 2 || c.Format != Protobuf, "SLUICE_SCHEMA must be one .proto file: its imports are found beside it and in the folders above")
	return errors.Join(errs...)
}

func (c Config) hasRegistry() bool { return len(c.URLs) > 0 || c.Kind == schema.Glue }

func (c Config) delimited() (*csv.Format, error) {
	if c.Format == TSV {
		return csv.NewTSV(c.CSVOptions)
	}
	return csv.New(c.CSVOptions)
}
