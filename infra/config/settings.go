// Package config turns flags, variables and definitions into checked settings.
//
// Each package declares its own settings as a struct with tags, and Settings
// lists those structs. Flags, _FILE forms, help and the reference page all come
// from the tags, so none of them can drift from the code.
package config

import (
	"log/slog"

	"sluice/coerce"
	"sluice/handler"
	"sluice/handler/fleet"
	"sluice/infra/clickhouse"
	"sluice/infra/formats"
	"sluice/infra/kafka"
	"sluice/infra/metrics"
	"sluice/infra/nacos"
)

// Settings is all that a pipeline and its process are told.
//
// A section's fields take these tags: envconfig (the name, without SLUICE_),
// default, desc, needed, secret, oneof, unit:"bytes", verbatim (to keep
// white space), and prefix (for a map of all names that start so). A section may
// have a method Validate() error, which joins one error for each wrong setting,
// each naming that variable first.
type Settings struct {
	Options     handler.Options   `section:"Pipeline"`
	Kafka       kafka.Config      `section:"Kafka"`
	ClickHouse  clickhouse.Config `section:"ClickHouse"`
	Format      formats.Config    `section:"Format"`
	Values      coerce.Options    `section:"Values"`
	Share       fleet.Share       `section:"Priority"`
	Definitions Definitions       `section:"Definitions" scope:"process"`
	Fleet       fleet.Options     `section:"Many pipelines" scope:"process"`
	Nacos       nacos.Config      `section:"Nacos" scope:"process"`
	Backfill    Backfill          `section:"Backfill" scope:"process"`
	Metrics     metrics.Config    `section:"Metrics and probes" scope:"process"`
	Log         Log               `section:"Logs" scope:"process"`

	// HasKafka says that brokers were given. Some commands do without.
	HasKafka bool
}

// Backfill is a range to load once.
type Backfill struct {
	From   backfillFrom `envconfig:"BACKFILL_FROM" desc:"Where a backfill starts: earliest or a TIME. With it, sluice with no command runs a backfill."`
	To     backfillTo   `envconfig:"BACKFILL_TO" desc:"Where a backfill ends: latest or a TIME, which is not included. By default it ends where the live pipeline began, or at the topic's end if there is none."`
	Name   string       `envconfig:"BACKFILL_NAME" desc:"The name under which a backfill's progress is kept. By default it is its range, as typed."`
	Again  bool         `envconfig:"BACKFILL_AGAIN" default:"false" desc:"Load also what the live pipeline or another backfill has loaded. Those rows are then in the table twice."`
	DryRun bool         `envconfig:"BACKFILL_DRY_RUN" default:"false" desc:"Show what a backfill would load, and write nothing."`
}

type (
	backfillFrom struct{ handler.Point }
	backfillTo   struct{ handler.Point }
)

func (b *backfillFrom) UnmarshalText(text []byte) (err error) {
	b.Point, err = handler.ParsePoint(string(text), handler.Earliest)
	return err
}

func (b *backfillTo) UnmarshalText(text []byte) (err error) {
	b.Point, err = handler.ParsePoint(string(text), handler.Latest)
	return err
}

// Log says what is logged, and how.
type Log struct {
	Level  string `envconfig:"LOG_LEVEL" default:"info" oneof:"debug,info,warn,error" desc:"The least level that is logged."`
	Format string `envconfig:"LOG_FORMAT" default:"auto" oneof:"auto,text,json" desc:"The form of logs. With auto it is text on a terminal, and JSON elsewhere."`
}

// Threshold is the least level that is logged.
func (l Log) Threshold() slog.Level {
	return map[string]slog.Level{"debug": slog.LevelDebug, "warn": slog.LevelWarn, "error": slog.LevelError}[l.Level]
}

// derive fills in the defaults that rest on other settings.
func (s *Settings) derive() {
	s.ClickHouse.BatchRows, s.ClickHouse.InsertDeadline = s.Options.BatchRows, s.Options.InsertDeadline
	if s.Options.Pipeline == "" {
		s.Options.Pipeline = s.ClickHouse.Target()
	}
	if s.Options.Group == "" && s.Options.Pipeline != "" {
		s.Options.Group = DefaultGroup(s.Options.Pipeline)
	}
}

// DefaultGroup is a pipeline's Kafka group, unless KAFKA_GROUP names another.
func DefaultGroup(pipeline string) string { return "sluice." + pipeline }
