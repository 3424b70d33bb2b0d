CREATE TABLE IF NOT EXISTS sluice_offsets (
    pipeline String,
    topic String,
    partition Int32,
    seq UInt64,
    write_id UInt64,
    row_count UInt32,
    version UInt16,
    kind String,
    next_offset Int64,
    data String,
    written_at DateTime64(3, 'UTC')
)
ENGINE = ReplacingMergeTree(seq)
ORDER BY (pipeline, topic, partition)
SETTINGS non_replicated_deduplication_window = 0, index_granularity = 1024, min_bytes_for_wide_part = 1073741824, old_parts_lifetime = 60, max_cleanup_delay_period = 60
COMMENT 'sluice format 1. A pipeline\'s state is its rows at the highest seq. Read it through sluice_status, and change it only with sluice.';
CREATE TABLE IF NOT EXISTS sluice_dead_letters (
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
)
ENGINE = ReplacingMergeTree(loaded)
ORDER BY (pipeline, topic, partition, incarnation, offset)
SETTINGS non_replicated_deduplication_window = 0
COMMENT 'sluice format 1. Messages that were set aside. Read it with FINAL; those with loaded_by = 0 are still not loaded.';
CREATE TABLE IF NOT EXISTS sluice_history (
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
)
ENGINE = ReplacingMergeTree()
ORDER BY (pipeline, time, id) PARTITION BY toYYYYMM(time) TTL expires
SETTINGS non_replicated_deduplication_window = 0
COMMENT 'sluice format 1. Batches, errors, halts and actions. Read it with FINAL, and each counts once.'
