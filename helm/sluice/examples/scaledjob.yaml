# The least that an installation needs.
image:
  repository: registry.example.com/sluice
settings:
  KAFKA_BROKERS: [kafka-0.kafka.streams.svc:9092, kafka-1.kafka.streams.svc:9092]
  TOPICS: [orders, refunds]
  TABLE: shop.orders
secret:
  existing: orders-credentials
  keys: [CLICKHOUSE_DSN]
