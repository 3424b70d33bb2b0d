version: 1

defaults:
  batch_interval: 2s

kafka:
  main:
    brokers: [kafka-1:9092, kafka-2:9092]
    rdkafka:
      session.timeout.ms: 20000

clickhouse:
  warehouse:
    dsn: clickhouse://loader@warehouse:9000/shop
    password: {env: WAREHOUSE_PASSWORD}
  archive:
    dsn: {file: /run/secrets/archive-dsn}

formats:
  export:
    format: csv
    csv_delimiter: ";"
  lenient:
    on_bad_value: default

pipelines:
  orders:
    clickhouse: warehouse
    topics: [orders, refunds]
    table: orders
    priority: 10
    batch_rows: 50000
    transform: |
      SELECT *, 'café' AS shop
      FROM input WHERE total > 0
  prices:
    clickhouse: warehouse
    formats: [export, lenient]
    topics: prices
    table: prices
    batch_interval: ""
  logs:
    clickhouse: archive
    topics: ['^logs\.(.{1,40})$']
    table: logs.{1}
