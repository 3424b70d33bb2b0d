package clickhouse

import (
	"context"
	"fmt"

	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
	"sluice/offsets"
)

const historyTable = "sluice_history"

func historyDefinition() OwnTable {
	return OwnTable{
		Name: historyTable, Format: 1,
		Comment: "Batches, errors, halts and actions. Read it with FINAL, and each counts once.",
		Columns: `
    pipeline String,
    time DateTime64(3, 'UTC'),
    id UInt64 COMMENT 'For a batch, the value of _batch.',
    kind LowCardinality(String),
    lane LowCardinality(String),
    worker String,
    ranges Array(Tuple(topic String, partition Int32, start Int64, end Int64)),
    records Int64,
    bytes Int64,
    rows Int64,
    filtered Int64,
    rejected Int64,
    empty Int64,
    read_seconds Float64,
    decode_seconds Float64,
    plan_seconds Float64,
    write_seconds Float64,
    replayed Bool,
    attempt UInt32,
    message String,
    expires DateTime('UTC')
`,
		// Each entry carries its expiry, so that SLUICE_HISTORY_TTL needs no ALTER and
		// may differ from one pipeline to the next.
		OrderBy: "pipeline, time, id", Clauses: "PARTITION BY toYYYYMM(time) TTL expires",
	}
}

// history is a handler.History.
type history struct{ *DB }

func (h history) Append(ctx context.Context, entries []offsets.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	return h.ExecState(ctx, "INSERT INTO "+h.Own(historyTable)+" (pipeline, time, id, kind, lane, worker, ranges, "+
		"records, bytes, rows, filtered, rejected, empty, read_seconds, decode_seconds, plan_seconds, write_seconds, "+
		"replayed, attempt, message, expires) VALUES "+quote.List(entries, h.values))
}

func (h history) values(e offsets.Entry) string {
	ranges := quote.List(e.Ranges, func(r offsets.Range) string {
		return fmt.Sprintf("(%s, %d, %d, %d)", Literal(r.Topic), r.Partition, r.Start, r.End)
	})
	c, p := e.Counts, e.Phases
	return fmt.Sprintf("(%s, '%s', %d, %s, %s, %s, [%s], %d, %d, %d, %d, %d, %d, %s, %s, %s, %s, %t, %d, %s, %d)",
		Literal(h.pipeline), e.Time.UTC().Format(quote.MillisecondLayout), e.ID, Literal(string(e.Kind)), Literal(e.Lane), Literal(e.Worker), ranges,
		c.Records, c.Bytes, c.Rows, c.Filtered, c.Rejected, c.Empty,
		settings.Seconds(p.Read), settings.Seconds(p.Decode), settings.Seconds(p.Plan), settings.Seconds(p.Write),
		e.Replayed, e.Attempt, Literal(e.Message), max(0, e.Time.Add(h.cfg.HistoryTTL).Unix()))
}
