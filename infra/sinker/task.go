package sinker

import (
	"cmp"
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
	s.times(o)
	s.newColumns(o.child("dynamicSchema"))
	s.constants(o)
	types := s.columns(o, parser)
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

func (s settings) times(o object) {
	if zone := o.text("timeZone"); zone == "" || zone == "Local" {
		o.note("timeZone", "Times that name no zone were read in the zone of the machine, and are now read in the column's. If those differ, set time_zone.")
	} else {
		s.set("TIME_ZONE", zone)
	}
	unit := o.number("timeUnit")
	name, known := map[float64]string{0: "", 1: "s", 1e-3: "ms", 1e-6: "us", 1e-9: "ns", 86400: "d"}[unit]
	if s.set("TIME_UNIT", name); !known {
		o.note("timeUnit", "sluice knows only days, seconds and their thousandths, down to nanoseconds. Convert the number in a transform.")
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
	if o.flag("autoSchema") || s["NEW_COLUMNS"].Text != "" || len(dims) == 0 {
		s.set("EXCLUDE_COLUMNS", strings.Join(excluded, ","))
		return nil
	}
	o.note("dims", "sluice fills every column of the table that a field matches, not only these. List any others in exclude_columns.")
	types, paths := map[string]string{}, coerce.ByColumn{}
	for _, dim := range dims {
		name, source := dim.text("name"), dim.text("sourceName")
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

func (s settings) sharding(o object, types map[string]string) {
	key, policy, stripe := o.text("shardingKey"), o.text("shardingPolicy"), o.number("shardingStripe")
	// One shard has no use for a key, and sluice might refuse it.
	if s["SHARDS"].Text == "" {
		return
	}
	if key == "" {
		o.note("shardingKey", "With none, rows are placed by offset, as documented. Some releases place them otherwise: see docs/migrating.md.")
		return
	}
	s.set("SHARD_KEY", key)
	if stripe > 0 && !strings.Contains(types[key], "String") {
		policy = cmp.Or(policy, "stripe,"+spellNumber(stripe))
	}
	s.set("SHARD_POLICY", policy)
}
