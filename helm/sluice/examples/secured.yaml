# KEDA jobs on a broker with SCRAM and a private CA, pushing their metrics.
image:
  repository: registry.example.com/sluice
settings:
  KAFKA_BROKERS: kafka.streams.svc:9093
  KAFKA_SASL_MECHANISM: scram-sha-512
  TOPICS: orders
  TABLE: shop.orders
  START: latest
  BATCH_ROWS: 1000000
  PUSH_GATEWAYS: [http://pushgateway.monitoring.svc:9091]
secret:
  existing: orders-credentials
  keys: [CLICKHOUSE_DSN, KAFKA_USERNAME, KAFKA_PASSWORD, KAFKA_TLS_CA]
monitoring:
  alerts: true
  dashboard: true
  labels: {release: prometheus}
