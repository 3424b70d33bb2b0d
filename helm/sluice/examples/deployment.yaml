# Two workers that stay up, with no need of KEDA.
mode: deployment
deployment: {replicas: 2}
image:
  repository: registry.example.com/sluice
settings:
  KAFKA_BROKERS: kafka.streams.svc:9092
  TOPICS: orders
  TABLE: orders
secret:
  existing: orders-credentials
