package clickhouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
	"sluice/offsets"
)

const lettersTable = "sluice_dead_letters"

func lettersDefinition() OwnTable {
	return OwnTable{
		Name: lettersTable, Format: 1,
		Comment: "Messages that were set aside. Read it with FINAL; those with loaded_by = 0 are still not loaded.",
		Columns: `
    pipeline String,
    topic String,
    partition Int32,
    incarnation UInt32 COMMENT 'Counts the times that the topic was recreated or truncated.',
    offset Int64,
    time DateTime64(3, 'UTC') COMMENT 'When the batch that rejected the message was planned.',
    batch UInt64,
    loaded_by UInt64 COMMENT 'The batch that loaded the message after all, or 0.',
    cause String,
    column String,
    reason String,
    key Nullable(String),
    value Nullable(String) CODEC(ZSTD(1)),
    headers Array(Tuple(key String, value Nullable(String))),
    timestamp Nullable(DateTime64(3, 'UTC')),
    timestamp_type Int8 COMMENT '0 none, 1 set by the producer, 2 set by the broker.',
    loaded UInt8 MATERIALIZED loaded_by != 0
`,
		Version: "loaded", OrderBy: "pipeline, topic, partition, incarnation, offset",
	}
}

// deadLetters is a handler.DeadLetters.
type deadLetters struct{ *DB }

func (d deadLetters) Write(ctx context.Context, fence handler.Fence, letters []handler.Letter) error {
	if len(letters) == 0 {
		return nil
	}
	block := letterBlock(d.pipeline, letters)
	sql := "INSERT INTO " + d.Own(lettersTable) + " (" + quote.List(block.columns, func(c wireColumn) string { return Ident(c.name) }) + ") VALUES"
	return fault.OfCaller(d.state.use(ctx, func(s *conn.Session, h *home) error {
		return d.state.quorum.write(h, func(quorum settings.Set) error {
			return s.Pipe(ctx, func(p *conn.Pipe) error {
				_, _, err := fencedInsert{
					Fence: fence, pipeline: d.pipeline, sql: sql, block: block, least: block.rows,
					settings: s.Peer.Accepted(settings.Exact().With(settings.OneBlock(), settings.Untokened(), settings.Set{"insert_allow_materialized_columns": "1"}, quorum, settings.Fenced(fence.Deadline))),
				}.run(ctx, p)
				return err
			})
		})
	}))
}

// letterBlock encodes letters in the Native format.
func letterBlock(pipeline string, letters []handler.Letter) wireBlock {
	type put = func(*proto.Buffer, *handler.Letter)
	block := wireBlock{rows: len(letters)}
	// A Native column is one or more streams, each with a run over all rows.
	add := func(name, typ string, streams ...put) {
		var b proto.Buffer
		for _, stream := range streams {
			for i := range letters {
				stream(&b, &letters[i])
			}
		}
		block.columns = append(block.columns, wireColumn{name, typ, [][]byte{b.Buf}})
	}
	headers := func(each func(*proto.Buffer, coerce.Header)) put {
		return func(b *proto.Buffer, l *handler.Letter) {
			for _, h := range l.Record.Headers {
				each(b, h)
			}
		}
	}
	var headerCount uint64
	// The values' buffer is made whole: one that grew by steps would take several times its size.
	room := 0
	for i := range letters {
		room += 1 + binary.MaxVarintLen32 + len(letters[i].Record.Value)
	}

	add("pipeline", "String", func(b *proto.Buffer, _ *handler.Letter) { b.PutString(pipeline) })
	add("topic", "String", func(b *proto.Buffer, l *handler.Letter) { b.PutString(l.Record.Topic) })
	add("partition", "Int32", func(b *proto.Buffer, l *handler.Letter) { b.PutInt32(l.Record.Partition) })
	add("incarnation", "UInt32", func(b *proto.Buffer, l *handler.Letter) { b.PutUInt32(l.Incarnation) })
	add("offset", "Int64", func(b *proto.Buffer, l *handler.Letter) { b.PutInt64(l.Record.Offset) })
	add("time", "DateTime64(3, 'UTC')", func(b *proto.Buffer, l *handler.Letter) { b.PutInt64(l.Time.UnixMilli()) })
	add("batch", "UInt64", func(b *proto.Buffer, l *handler.Letter) { b.PutUInt64(uint64(l.Batch)) })
	add("loaded_by", "UInt64", func(b *proto.Buffer, l *handler.Letter) { b.PutUInt64(uint64(l.LoadedBy)) })
	// The table keeps the letter with the higher value here, and of equal ones the later.
	add("loaded", "UInt8", func(b *proto.Buffer, _ *handler.Letter) { b.PutUInt8(1) })
	add("cause", "String", func(b *proto.Buffer, l *handler.Letter) { b.PutString(string(l.Cause)) })
	add("column", "String", func(b *proto.Buffer, l *handler.Letter) { b.PutString(l.Column) })
	add("reason", "String", func(b *proto.Buffer, l *handler.Letter) { b.PutString(l.Reason) })
	add("key", "Nullable(String)",
		func(b *proto.Buffer, l *handler.Letter) { b.PutBool(l.Record.Key == nil) },
		func(b *proto.Buffer, l *handler.Letter) { putBytes(b, l.Record.Key) })
	add("value", "Nullable(String)",
		func(b *proto.Buffer, l *handler.Letter) {
			b.Buf = slices.Grow(b.Buf, room-len(b.Buf))
			b.PutBool(l.Record.Value == nil)
		},
		func(b *proto.Buffer, l *handler.Letter) { putBytes(b, l.Record.Value) })
	add("headers", "Array(Tuple(key String, value Nullable(String)))",
		func(b *proto.Buffer, l *handler.Letter) {
			headerCount += uint64(len(l.Record.Headers))
			b.PutUInt64(headerCount)
		},
		headers(func(b *proto.Buffer, h coerce.Header) { putBytes(b, h.Key) }),
		headers(func(b *proto.Buffer, h coerce.Header) { b.PutBool(h.Value == nil) }),
		headers(func(b *proto.Buffer, h coerce.Header) { putBytes(b, h.Value) }))
	add("timestamp", "Nullable(DateTime64(3, 'UTC'))",
		func(b *proto.Buffer, l *handler.Letter) { b.PutBool(l.Record.TimestampMs == -1) },
		func(b *proto.Buffer, l *handler.Letter) { b.PutInt64(l.Record.TimestampMs) })
	add("timestamp_type", "Int8", func(b *proto.Buffer, l *handler.Letter) { b.PutInt8(int8(l.Record.TimestampType)) })
	return block
}

func putBytes(b *proto.Buffer, value []byte) {
	b.PutLen(len(value))
	b.PutRaw(value)
}

// Read streams small blocks, since each letter may hold a large message.
func (d deadLetters) Read(ctx context.Context, r offsets.Range, incarnation uint32, each func(handler.Letter) error) error {
	sql := fmt.Sprintf("SELECT offset, time, batch, loaded_by, cause, column, reason, key, value, headers.key, headers.value, "+
		"ifNull(toUnixTimestamp64Milli(timestamp), -1), timestamp_type FROM %s FINAL "+
		"WHERE pipeline = %s AND topic = %s AND partition = %d AND incarnation = %d AND offset >= %d AND offset < %d "+
		"ORDER BY pipeline, topic, partition, incarnation, offset",
		d.Own(lettersTable), Literal(d.pipeline), Literal(r.Topic), r.Partition, incarnation, r.Start, r.End)
	hand := func(row Row) error {
		letter, err := scanLetter(row)
		if err != nil {
			return err
		}
		letter.Record.Topic, letter.Record.Partition, letter.Incarnation = r.Topic, r.Partition, incarnation
		return each(letter)
	}
	return fault.OfCaller(d.state.use(ctx, func(s *conn.Session, h *home) error {
		return streamed(hand, func(each func(conn.Row) error) error {
			return d.state.read(ctx, s, h, lettersTable, conn.Query{SQL: sql, Long: true, Settings: settings.Set{"max_block_size": "64"}}, each)
		})
	}))
}

func scanLetter(row conn.Row) (handler.Letter, error) {
	var (
		l               handler.Letter
		batch, loadedBy uint64
		cause           string
		key, value      *string
		names           []string
		values          []*string
		timestampType   int8
	)
	err := row.Scan(&l.Record.Offset, &l.Time, &batch, &loadedBy, &cause, &l.Column, &l.Reason, &key, &value, &names, &values,
		&l.Record.TimestampMs, &timestampType)
	if err != nil {
		return l, err
	}
	l.Batch, l.LoadedBy, l.Cause = offsets.BatchID(batch), offsets.BatchID(loadedBy), coerce.Cause(cause)
	l.Record.Key, l.Record.Value, l.Record.TimestampType = bytesOf(key), bytesOf(value), coerce.TimestampType(timestampType)
	for i := range names {
		l.Record.Headers = append(l.Record.Headers, coerce.Header{Key: bytesOf(&names[i]), Value: bytesOf(values[i])})
	}
	return l, nil
}

// bytesOf keeps NULL apart from the empty string.
func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return append([]byte{}, *text...)
}
