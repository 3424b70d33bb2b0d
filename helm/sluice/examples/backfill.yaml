# Three pods load all from that day up to where the live pipeline began.
mode: backfill
backfill: {from: 2031-05-06, parallelism: 3}
image:
  repository: registry.example.com/sluice
settings:
  KAFKA_BROKERS: kafka.streams.svc:9092
  TOPICS: orders
  TABLE: shop.orders
  RATE_LIMIT: 200000
secret:
  existing: orders-credentials
