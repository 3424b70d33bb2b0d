version: 1
defaults:
  clickhouse_dsn: clickhouse://10.0.0.1:9440,10.0.0.2:9440/shop?secure=true
  clickhouse_password: {env: CLICKHOUSE_PASSWORD}
  clickhouse_user: loader
  kafka_brokers: k1:9093,k2:9093
  kafka_password: {env: KAFKA_PASSWORD}
  kafka_sasl_mechanism: scram-sha-512
  kafka_tls: true
  kafka_tls_truststore: /etc/kafka/trust.jks
  kafka_tls_truststore_password: {env: KAFKA_TLS_TRUSTSTORE_PASSWORD}
  kafka_username: app
  on_bad_value: default
  shards: 10.0.0.1:9440,10.0.0.2:9440;10.0.0.3:9440
  start: committed
pipelines:
  logs:
    batch_rows: 262144
    exclude_columns: day
    new_columns: true
    new_columns_deny: ^tmp_
    new_columns_max: 1024
    start_fallback: latest
    start_group: sinker-logs
    table: ops.logs
    topics: logs
  orders_all:
    batch_interval: 2s
    batch_rows: 131072
    column_constants: region='eu,north',tier=2
    column_paths: user=buyer.name
    shard_key: id
    shard_policy: stripe,1000
    start_fallback: earliest
    start_group: sinker-orders
    table: orders_local
    time_unit: ms
    time_zone: Europe/Oslo
    topics: orders
  prices:
    batch_rows: 262144
    csv_columns: sku,price
    csv_delimiter: '|'
    csv_header: false
    format: csv
    shard_key: sku
    start_fallback: latest
    start_group: sinker-prices
    table: prices
    time_zone: UTC
    topics: prices
