// Package settings holds the ClickHouse settings that sluice sends, in groups by their purpose.
package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/infra/clickhouse/internal/quote"
)

// Set holds a query's ClickHouse settings, by name.
type Set map[string]string

// With returns the settings overlaid by others.
func (s Set) With(others ...Set) Set {
	out := make(Set, len(s))
	maps.Copy(out, s)
	for _, other := range others {
		maps.Copy(out, other)
	}
	return out
}

// Fresh keeps a user's profile from serving an old result, or part of one. Every
// server knows these, so they can be sent before it was asked which it knows.
func Fresh() Set { return Set{"use_query_cache": "0", "limit": "0", "offset": "0"} }

// Exact keeps a user's profile from changing what a statement does.
func Exact() Set {
	return Fresh().With(Safeguards(), Set{
		"timeout_overflow_mode":  "throw",
		"read_overflow_mode":     "throw",
		"result_overflow_mode":   "throw",
		"set_overflow_mode":      "throw",
		"group_by_overflow_mode": "throw",
		"sort_overflow_mode":     "throw",
		"distinct_overflow_mode": "throw",
		"join_overflow_mode":     "throw",
		// A second query of one id must be refused, and not end the first.
		"replace_running_query": "0",
		// An acknowledgement must mean that the rows are in the table.
		"async_insert":         "0",
		"implicit_transaction": "0",
		// A read must be answered by the replica that was synced.
		"allow_experimental_parallel_reading_from_replicas": "0",
	})
}

// Safeguards get round what a table or a server would do otherwise. They win over a
// user's own value, which is not refused.
func Safeguards() Set {
	return Set{
		// A table's own async_insert beats the query's. A block over this size is still written at once.
		"async_insert_max_data_size": "1",
		"wait_for_async_insert":      "1",
		"throw_if_deduplication_in_dependent_materialized_views_enabled_with_async_insert": "0",
		// A retry that runs out of time deletes a part that Keeper has taken, and keeps its token.
		"insert_keeper_max_retries": "0",
	}
}

// Light suits the small queries that sluice makes for itself.
func Light() Set {
	return Set{"max_threads": "1", "use_query_condition_cache": "0", "final": "0", "print_pretty_type_names": "0"}
}

// OneBlock makes the same rows reach each table as one block on every try: the
// number of a block is part of its token.
func OneBlock() Set {
	const never = "1000000000000"
	return Set{
		"max_threads":                                        "1",
		"max_insert_threads":                                 "1",
		"min_insert_block_size_rows":                         never,
		"min_insert_block_size_bytes":                        "0",
		"min_insert_block_size_rows_for_materialized_views":  never,
		"min_insert_block_size_bytes_for_materialized_views": "0",
		"use_strict_insert_block_limits":                     "0",
		"optimize_trivial_insert_select":                     "0",
	}
}

// Tokened makes a token hold in the table and in its views' targets.
func Tokened(token string) Set {
	return Set{
		"insert_deduplication_token": token,
		"insert_deduplicate":         "1",
		"deduplicate_insert":         "enable",
		// The other values turn a token off, or throw, where the server cannot prove
		// that a SELECT gives the same rows each time.
		"deduplicate_insert_select":                          "enable_even_for_bad_queries",
		"deduplicate_blocks_in_dependent_materialized_views": "1",
		"materialized_views_ignore_errors":                   "0",
	}
}

// Logged has an insert leave a receipt in the query log, with the events that tell a duplicate.
func Logged() Set {
	return Set{
		"log_queries": "1", "log_profile_events": "1", "log_queries_probability": "1",
		"log_queries_min_type": "QUERY_START", "log_queries_min_query_duration_ms": "0",
	}
}

// Untokened keeps a table from dropping a block because it saw an equal one.
func Untokened() Set {
	return Set{
		"insert_deduplication_token": "",
		"insert_deduplicate":         "0",
		"deduplicate_insert":         "disable",
		"deduplicate_insert_select":  "disable",
	}
}

// Fenced has the server end an insert that stays open for longer than the deadline.
func Fenced(deadline time.Duration) Set {
	// receive_timeout counts whole seconds, and 0 would turn it off.
	return Set{
		"max_execution_time":  Seconds(deadline),
		"receive_timeout":     Seconds(max(time.Second, deadline.Truncate(time.Second))),
		"send_profile_events": "1",
	}
}

// Computed suits the SELECT that casts, transforms and fills in defaults.
func Computed() Set {
	return Set{
		"enable_global_with_statement": "1",
		"prefer_column_name_to_alias":  "0",
		"insert_null_as_default":       "1",
		// A default that throws must do so only for the rows that take it.
		"short_circuit_function_evaluation": "force_enable",
	}
}

// Lenient lifts limits that would refuse a batch, or a type that the table already
// has. A user's own setting wins over these.
func Lenient() Set {
	return Set{
		"max_partitions_per_insert_block":        "0",
		"max_query_size":                         "268435456",
		"allow_suspicious_low_cardinality_types": "1",
		"allow_suspicious_fixed_string_types":    "1",
		"allow_suspicious_variant_types":         "1",
		"allow_experimental_variant_type":        "1",
		"allow_experimental_dynamic_type":        "1",
		"allow_experimental_json_type":           "1",
		"allow_experimental_time_time64_type":    "1",
	}
}

// Strict keeps the server from changing a value without a word. A user's own
// setting wins over these.
func Strict() Set {
	return Set{
		"date_time_overflow_behavior": "throw",
		// In a JSON column, the text "2031-02-30" would become the date 2031-03-02.
		"input_format_try_infer_dates":     "0",
		"input_format_try_infer_datetimes": "0",
	}
}

// Occasional names the other settings that are sent, or looked at, somewhere.
func Occasional() Set {
	return Logged().With(Set{
		"readonly": "", "insert_allow_materialized_columns": "", "insert_quorum_timeout": "", "insert_quorum": "", "insert_quorum_parallel": "", "select_sequential_consistency": "",
		"cloud_mode": "", "distributed_ddl_output_mode": "", "distributed_ddl_task_timeout": "", "max_block_size": "", "skip_unavailable_shards": "",
	})
}

// Seconds spells a duration as the value of a setting.
func Seconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }

// Pinned are the settings of an insert that no user may change. The values of
// those that vary from one insert to the next are empty.
func Pinned() Set {
	return Exact().With(OneBlock(), Tokened(""), Computed(), Set{
		"max_execution_time": "", "receive_timeout": "", "send_profile_events": "1",
		// An alias, and the settings that would hide rows or read them as something else.
		"enable_parallel_replicas": "0", "additional_result_filter": "", "additional_table_filters": "",
		"dialect": "clickhouse", "profile": "", "session_timezone": "",
	})
}

// Check refuses each setting that would break the promise. In its errors
// the setting's name follows the prefix.
func Check(prefix string, given Set) error {
	var errs []error
	fixed := Pinned()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		lower := strings.ToLower(name)
		value := strings.NewReplacer("true", "1", "false", "0").Replace(strings.ToLower(given[name]))
		switch want, isPinned := fixed[lower]; {
		case !quote.PlainName.MatchString(name):
			errs = append(errs, fmt.Errorf("%s%q is not the name of a setting", prefix, name))
		case lower == "max_execution_time" || lower == "receive_timeout":
			errs = append(errs, fmt.Errorf("%s%s would move the insert's deadline: set SLUICE_INSERT_DEADLINE instead", prefix, name))
		case isPinned && value != want && Safeguards()[lower] == "":
			errs = append(errs, fmt.Errorf("%s%s would break the exactly-once promise, which rests on sluice's own value: remove it", prefix, name))
		}
	}
	return errors.Join(errs...)
}

// Lowered returns the settings with their names as the server spells them.
func (s Set) Lowered() Set {
	out := make(Set, len(s))
	for name, value := range s {
		out[strings.ToLower(name)] = value
	}
	return out
}
