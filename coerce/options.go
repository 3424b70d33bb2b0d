package coerce

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/when"
)

// BadValueMode says what a bad value does. It is one of the modes, or a ByColumn of
// them as text, such as reject,until=default.
type BadValueMode string

// The modes. To this package OnBadHalt is OnBadReject: the caller halts.
const (
	OnBadReject  BadValueMode = "reject"
	OnBadDefault BadValueMode = "default"
	OnBadHalt    BadValueMode = "halt"
)

// byColumn takes the setting apart. The mode of AllColumns is always in the result.
func (m BadValueMode) byColumn() (ByColumn, error) {
	var modes ByColumn
	if err := modes.UnmarshalText([]byte(m)); err != nil {
		return nil, fmt.Errorf("SLUICE_ON_BAD_VALUE: %w", err)
	}
	all := ByColumn{AllColumns: string(OnBadReject)}
	for _, name := range modes.columns() {
		all[name] = strings.ToLower(modes[name])
		if !slices.Contains([]BadValueMode{OnBadReject, OnBadDefault, OnBadHalt}, BadValueMode(all[name])) {
			return nil, fmt.Errorf("SLUICE_ON_BAD_VALUE is %q, but must be reject, default or halt, for all columns or as in reject,until=default", m)
		}
	}
	return all, nil
}

// fingerprint spells which columns take a default. To halt changes no row.
func (m BadValueMode) fingerprint() string {
	modes, _ := m.byColumn()
	lenient := modes[AllColumns] == string(OnBadDefault)
	text := ""
	if lenient {
		text = string(OnBadDefault)
	}
	for _, name := range modes.columns() {
		if (modes[name] == string(OnBadDefault)) != lenient {
			text += fmt.Sprintf(" but %q", name)
		}
	}
	return text
}

// Envelope names what a row is wrapped in.
type Envelope string

// The envelopes.
const (
	NoEnvelope       Envelope = "none"
	ConnectEnvelope  Envelope = "connect"
	DebeziumEnvelope Envelope = "debezium"
	OTLPLogs         Envelope = "otlp-logs"
	OTLPTraces       Envelope = "otlp-traces"
)

// IsOTLP says that the envelope is OpenTelemetry's, which package otlp reads as a format.
func (e Envelope) IsOTLP() bool { return e == OTLPLogs || e == OTLPTraces }

// TombstoneMode says what a record without a value becomes.
type TombstoneMode string

// The modes.
const (
	SkipTombstones TombstoneMode = "skip"
	KeepTombstones TombstoneMode = "keep"
)

// Compression names the way in which a record's value is itself compressed.
type Compression string

// The compressions.
const (
	NoCompression Compression = "none"
	Gzip          Compression = "gzip"
	Zstd          Compression = "zstd"
	Snappy        Compression = "snappy"
	LZ4           Compression = "lz4"
)

// Options are the settings that hold for every format. A zero field has its default.
type Options struct {
	OnBadValue      BadValueMode `envconfig:"ON_BAD_VALUE" default:"reject" desc:"What a bad value does: reject dead-letters its message, default stores the type's zero or nearer border, and halt halts. Columns may differ, as in reject,until=default."`
	MaxMessageBytes int          `envconfig:"MAX_MESSAGE_BYTES" default:"16MiB" unit:"bytes" desc:"A larger message is rejected unread. At most 256MiB."`
	Decompress      Compression  `envconfig:"DECOMPRESS" default:"none" oneof:"none,gzip,zstd,snappy,lz4" desc:"How the producer compressed each value itself. Kafka's own compression needs no setting."`

	Match   ByColumn `envconfig:"MATCH" desc:"Take only the messages that meet every condition, as in kind=buy|refund,_headers.dest=a. The names are paths, as in COLUMN_PATHS. Other messages count as filtered."`
	Explode string   `envconfig:"EXPLODE" desc:"A path to an array, of which each element is a row. A column that the element lacks is looked for in the message around it."`

	Paths     ByColumn `envconfig:"COLUMN_PATHS" desc:"Where columns take their values from, as in user_id=user.id,sku=items[0].sku. A path may lead into JSON that a string holds, or start at _key or _headers."`
	Constants ByColumn `envconfig:"COLUMN_CONSTANTS" desc:"Columns that have the same value in every row, as in region=eu,tags='[1,2]'."`
	Exclude   []string `envconfig:"EXCLUDE_COLUMNS" desc:"Columns that are never sent, so that they take their defaults."`

	TimeZone   ByColumn `envconfig:"TIME_ZONE" desc:"The zone of times that name none: Europe/Oslo for all columns, or seen=Europe/Oslo for some. By default it is the column's own."`
	TimeLayout ByColumn `envconfig:"TIME_LAYOUT" desc:"How times are written, in strftime's or Go's form: %d/%m/%Y for all columns, or born=%d/%m/%Y for some. A | separates alternatives."`
	TimeUnit   ByColumn `envconfig:"TIME_UNIT" desc:"What epoch numbers count (d, s, ms, us or ns): ms for all columns, or seen=ms for some. By default a number's size tells."`

	Envelope   Envelope      `envconfig:"ENVELOPE" default:"none" oneof:"none,connect,debezium,otlp-logs,otlp-traces" desc:"Unwrap Kafka Connect's schema and payload, or Debezium's change events, which also fill _op, _version and _deleted; or OpenTelemetry's logs or traces, in FORMAT json or protobuf."`
	Tombstones TombstoneMode `envconfig:"TOMBSTONES" default:"skip" oneof:"skip,keep" desc:"Skip records without a value, or keep each as a row of its key's fields, with _deleted set to 1."`

	UnmatchedColumn string `envconfig:"UNMATCHED_COLUMN" desc:"A JSON, Map or String column that takes all the fields that match no other."`
	NewColumns      bool   `envconfig:"NEW_COLUMNS" default:"false" desc:"Add a column to the table for each new field."`
	NewColumnsMax   int    `envconfig:"NEW_COLUMNS_MAX" default:"500" desc:"With NEW_COLUMNS: add none once the table has this many columns."`
	NewColumnsAllow string `envconfig:"NEW_COLUMNS_ALLOW" desc:"With NEW_COLUMNS: a regular expression that a field's name must match."`
	NewColumnsDeny  string `envconfig:"NEW_COLUMNS_DENY" desc:"With NEW_COLUMNS: a regular expression that a field's name must not match."`
}

const (
	defaultMessageBytes = 16 << 20
	mostMessageBytes    = 256 << 20
	defaultColumnsMax   = 500
)

func (o Options) withDefaults() Options {
	o.OnBadValue = cmp.Or(o.OnBadValue, OnBadReject)
	o.MaxMessageBytes = cmp.Or(o.MaxMessageBytes, defaultMessageBytes)
	o.Decompress = cmp.Or(o.Decompress, NoCompression)
	o.Envelope = cmp.Or(o.Envelope, NoEnvelope)
	o.Tombstones = cmp.Or(o.Tombstones, SkipTombstones)
	o.NewColumnsMax = cmp.Or(o.NewColumnsMax, defaultColumnsMax)
	return o
}

// Validate returns one error for each wrong setting, joined.
func (o Options) Validate() error {
	o = o.withDefaults()
	var errs []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	_, err := o.OnBadValue.byColumn()
	errs = append(errs, err, o.checkExplode())
	check(slices.Contains([]Compression{NoCompression, Gzip, Zstd, Snappy, LZ4}, o.Decompress), "SLUICE_DECOMPRESS is %q, but must be none, gzip, zstd, snappy or lz4", o.Decompress)
	check(slices.Contains([]Envelope{NoEnvelope, ConnectEnvelope, DebeziumEnvelope, OTLPLogs, OTLPTraces}, o.Envelope), "SLUICE_ENVELOPE is %q, but must be none, connect, debezium, otlp-logs or otlp-traces", o.Envelope)
	check(o.Tombstones == SkipTombstones || o.Tombstones == KeepTombstones, "SLUICE_TOMBSTONES is %q, but must be skip or keep", o.Tombstones)
	check(o.MaxMessageBytes > 0 && o.MaxMessageBytes <= mostMessageBytes, "SLUICE_MAX_MESSAGE_BYTES is %d, but must be from 1 to 256MiB", o.MaxMessageBytes)
	check(o.NewColumnsMax > 0, "SLUICE_NEW_COLUMNS_MAX is %d, but must be at least 1", o.NewColumnsMax)
	_, err = regexp.Compile(o.NewColumnsAllow)
	check(err == nil, "SLUICE_NEW_COLUMNS_ALLOW: %w", err)
	_, err = regexp.Compile(o.NewColumnsDeny)
	check(err == nil, "SLUICE_NEW_COLUMNS_DENY: %w", err)
	return errors.Join(slices.Concat(errs, o.checkSources(), o.checkMatch(),
		o.Paths.check("SLUICE_COLUMN_PATHS", func(s string) error { _, err := splitPath(s); return err }),
		o.TimeZone.check("SLUICE_TIME_ZONE", func(s string) error { _, err := when.LoadZone(s); return err }),
		o.TimeLayout.check("SLUICE_TIME_LAYOUT", func(s string) error { _, err := when.NewLayouts(s); return err }),
		o.TimeUnit.check("SLUICE_TIME_UNIT", func(s string) error { _, err := parseUnit(s); return err }),
	)...)
}

// naming is a setting and the columns that it names.
type naming struct {
	setting string
	columns []string
}

// sources lists the settings that say where a column's values come from.
func (o Options) sources() []naming {
	all := []naming{
		{"SLUICE_COLUMN_PATHS", o.Paths.columns()},
		{"SLUICE_COLUMN_CONSTANTS", o.Constants.columns()},
		{"SLUICE_EXCLUDE_COLUMNS", o.Exclude},
	}
	if o.UnmatchedColumn != "" {
		all = append(all, naming{"SLUICE_UNMATCHED_COLUMN", []string{o.UnmatchedColumn}})
	}
	return all
}

func (o Options) checkSources() (errs []error) {
	namedBy := map[string]string{}
	for _, n := range o.sources() {
		for _, name := range n.columns {
			switch earlier := namedBy[name]; {
			case name == AllColumns:
				errs = append(errs, fmt.Errorf("%s must name a column for each value, as in name=value", n.setting))
			case sourceNamed(name).isPosition():
				errs = append(errs, fmt.Errorf("%s names %s, which sluice must fill itself to tell which rows have landed", n.setting, name))
			case earlier != "" && earlier != n.setting:
				errs = append(errs, fmt.Errorf("%s and %s both name the column %q; keep one", earlier, n.setting, name))
			}
			namedBy[name] = n.setting
		}
	}
	return errs
}

// times returns how a column reads times. The options must be valid.
func (o Options) times(c Column) column.Times {
	times := column.Times{ServerZone: c.Zone, Zone: o.TimeZone.of(c.Name)}
	if layout := o.TimeLayout.of(c.Name); layout != "" {
		times.Layouts, _ = when.NewLayouts(layout)
	}
	times.Unit, _ = parseUnit(o.TimeUnit.of(c.Name))
	times.OwnUnit = o.TimeUnit[c.Name] != "" && times.Unit != 0
	return times
}

func parseUnit(name string) (column.Unit, error) {
	units := map[string]column.Unit{
		"": 0, "auto": 0, "d": column.Days, "s": column.Seconds, "ms": column.Millis,
		"us": column.Micros, "µs": column.Micros, "ns": column.Nanos,
	}
	if unit, ok := units[name]; ok {
		return unit, nil
	}
	return 0, fmt.Errorf("%q is not one of d, s, ms, us, ns and auto", name)
}

// fingerprint spells the options that decide rows and rejects, and leaves out any
// at its default, so that a release may add one.
func (o Options) fingerprint() string {
	settings := map[string]string{
		"paths": o.Paths.String(), "constants": o.Constants.String(), "unmatched": o.UnmatchedColumn,
		"zone": o.TimeZone.String(), "layout": o.TimeLayout.String(), "unit": o.TimeUnit.String(),
		"match": o.Match.String(), "explode": o.Explode,
	}
	set := func(name string, value any, differs bool) {
		if differs {
			settings[name] = fmt.Sprint(value)
		}
	}
	settings["bad"] = o.OnBadValue.fingerprint()
	set("decompress", o.Decompress, o.Decompress != NoCompression)
	set("bytes", o.MaxMessageBytes, o.MaxMessageBytes != defaultMessageBytes)
	set("envelope", o.Envelope, o.Envelope != NoEnvelope)
	set("tombstones", o.Tombstones, o.Tombstones != SkipTombstones)
	set("exclude", slices.Sorted(slices.Values(o.Exclude)), len(o.Exclude) > 0)
	text := ""
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if settings[name] != "" {
			text += fmt.Sprintf(" %s=%q", name, settings[name])
		}
	}
	return text
}
