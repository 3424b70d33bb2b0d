package sinker

import (
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	json "github.com/goccy/go-json"

	"sluice/coerce"
)

// clickhouse_sinker's own bounds.
const (
	usualBufferSize   = 1 << 18
	mostBufferSize    = 1 << 20
	mostFlushInterval = 600
)

// task reports whether the task can be a pipeline at all.
func (s settings) task(o object) bool {
	parser := strings.ToLower(o.text("parser"))
	switch {
	case o.flag("prometheusSchema"):
		o.note("prometheusSchema", "sluice does not split metrics from their series. THE WHOLE TASK WAS LEFT OUT.")
		return false
	case !slices.Contains([]string{"", "json", "fastjson", "gjson", "csv"}, parser):
		o.note("parser", "It is not known here. THE WHOLE TASK WAS LEFT OUT.")
		return false
	}
	s.set("TOPICS", o.text("topic"))
	s.set("TABLE", o.text("tableName"))
	s.set("START_GROUP", o.text("consumerGroup"))
	s.set("START_FALLBACK", map[bool]string{true: "earliest", false: "latest"}[o.flag("earliest")])
	s.batches(o)
	s.newColumns(o.child("dynamicSchema"))
	s.constants(o)
	types := s.columns(o, parser)
	s.times(o, types)
	s.sharding(o, types)
	if columns, delimiter := o.texts("csvFormat"), o.text("delimiter"); parser == "csv" {
		s.set("FORMAT", "csv")
		s.set("CSV_HEADER", "false")
		s.set("CSV_COLUMNS", strings.Join(columns, ","))
		s.set("CSV_DELIMITER", strings.ReplaceAll(delimiter, `\`, `\x5c`))
	}
	o.ignore("kafkaClient")
	o.finish()
	return true
}

// batches always sets the rows, since the default routing rests on them.
func (s settings) batches(o object) {
	rows := usualBufferSize
	if size := o.number("bufferSize"); size >= 1 {
		rows = 1 << bits.Len(uint(min(size, mostBufferSize))-1)
	}
	s.set("BATCH_ROWS", strconv.Itoa(rows))
	if seconds := o.number("flushInterval"); seconds > 0 {
		s.set("BATCH_INTERVAL", spellNumber(min(seconds, mostFlushInterval))+"s")
	}
}

func (s settings) times(o object, types map[string]string) {
	if zone := o.text("timeZone"); zone == "" || zone == "Local" {
		o.note("timeZone", "Times that name no zone were read in the zone of the machine, and are now read in the column's. If those differ, set time_zone.")
	} else {
		s.set("TIME_ZONE", zone)
	}
	unit := o.number("timeUnit")
	name, known := map[float64]string{0: "", 1: "s", 1e-3: "ms", 1e-6: "us", 1e-9: "ns", 86400: "d"}[unit]
	switch {
	case !known:
		o.note("timeUnit", "sluice knows only days, seconds and their thousandths, down to nanoseconds. Convert the number in a transform.")
	case name == "":
	case types == nil:
		o.note("timeUnit", "Since March 2026 it does not hold for a DateTime64, whose own precision does. The columns' types are not listed, "+
			"so it was left out, and a number's size tells its unit. For times before 1973, set time_unit by column.")
	default:
		units := coerce.ByColumn{coerce.AllColumns: name}
		// For a DateTime64, a number's size tells: that is right for releases that read
		// it in this unit, and for those that read it in the column's.
		for _, column := range slices.Sorted(maps.Keys(types)) {
			if strings.Contains(types[column], "DateTime64") {
				units[column] = "auto"
				o.note("timeUnit", "Since March 2026 it does not hold for a DateTime64. In column %s, a number's size tells its unit.", strconv.Quote(column))
			}
		}
		s.set("TIME_UNIT", strings.TrimPrefix(units.String(), coerce.AllColumns+"="))
	}
}

func (s settings) newColumns(o object) {
	if !o.flag("enable") {
		return
	}
	s.set("NEW_COLUMNS", "true")
	if most := o.number("maxDims"); most > 0 {
		s.set("NEW_COLUMNS_MAX", spellNumber(most))
	} else {
		o.note("maxDims", "sluice stops adding columns at new_columns_max. Raise that if the table may grow wider.")
	}
	s.set("NEW_COLUMNS_ALLOW", o.text("whiteList"))
	s.set("NEW_COLUMNS_DENY", o.text("blackList"))
	o.finish()
}

func (s settings) constants(o object) {
	text := o.text("fields")
	var fields map[string]json.RawMessage
	if text != "" && json.Unmarshal([]byte(text), &fields) != nil {
		o.note("fields", "It is no JSON object, and was left out.")
		return
	}
	constants := coerce.ByColumn{}
	for name, raw := range fields {
		value := string(raw)
		if strings.HasPrefix(value, `"`) {
			_ = json.Unmarshal(raw, &value)
		}
		constants[name] = value
	}
	s.set("COLUMN_CONSTANTS", constants.String())
}

// columns returns the types of the columns that the task lists.
func (s settings) columns(o object, parser string) map[string]string {
	dims, excluded := o.children("dims"), o.texts("excludeColumns")
	s.set("EXCLUDE_COLUMNS", strings.Join(excluded, ","))
	if o.flag("autoSchema") || s["NEW_COLUMNS"].Text != "" || len(dims) == 0 {
		return nil
	}
	o.note("dims", "sluice fills every column of the table that a field matches, not only these. List any others in exclude_columns.")
	types, paths := map[string]string{}, coerce.ByColumn{}
	for _, dim := range dims {
		name, source := dim.text("name"), dim.text("sourceName")
		if slices.Contains(excluded, name) {
			continue
		}
		types[name] = dim.text("type")
		switch {
		case source == "" || source == name:
		case parser == "gjson" && strings.ContainsAny(source, "#*?|"):
			dim.note("sourceName", "It is a query and no plain path, SO COLUMN %s IS NOT FILLED. Compute it in a transform.", strconv.Quote(name))
		case parser == "gjson":
			paths[name] = strings.ReplaceAll(source, "[", `\[`)
		default:
			paths[name] = strings.NewReplacer(`\`, `\\`, "[", `\[`, "$", `\$`).Replace(source)
		}
		dim.finish()
	}
	s.set("COLUMN_PATHS", paths.String())
	return types
}

// sharding takes the types of the listed columns, which are nil where the table decides.
//
// It follows clickhouse_sinker's documented rules, from which its later source departs: with no key
// that multiplies the offset by the partition's number plus one, and it can route by __shardingkey.
func (s settings) sharding(o object, types map[string]string) {
	key, stripe := o.text("shardingKey"), o.number("shardingStripe")
	o.drop("shardingPolicy", "clickhouse_sinker has ignored it since 2021, and lets the key's type decide. So it is left out, and keys stay on their shards.")
	typ, listed := types[key]
	switch {
	case s["SHARDS"].Text == "":
		// One shard has no use for a key, and sluice might refuse it.
	case key == "":
		o.note("shardingKey", "With none, rows are placed by offset, or in a ReplacingMergeTree by the sorting key. "+
			"Neither places them as clickhouse_sinker did: see docs/migrating.md.")
	case key == "__offset__" || types != nil && !listed || slices.Contains(strings.Split(s["EXCLUDE_COLUMNS"].Text, ","), key):
		o.note("shardingKey", "It names no column that is loaded, so clickhouse_sinker placed rows by offset. It was left out.")
	default:
		s.set("SHARD_KEY", key)
		if stripe > 1 && !strings.Contains(typ, "String") {
			s.set("SHARD_POLICY", "stripe,"+spellNumber(stripe))
		}
		if !listed || strings.HasPrefix(typ, "Date") && !strings.HasPrefix(typ, "DateTime") {
			o.note("shardingKey", "If it is no column, remove shard_key: clickhouse_sinker then placed rows by offset. If it is text, remove any shard_policy. "+
				"If it is a date, clickhouse_sinker's default put all rows on the first of 2 to 6 shards, and sluice spreads them by day.")
		}
	}
}
