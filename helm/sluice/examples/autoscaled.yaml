# A Deployment that KEDA scales, on every topic that matches a pattern.
mode: deployment
deployment: {autoscale: true}
keda: {minWorkers: 1}
image:
  repository: registry.example.com/sluice
  pullSecrets: [{name: registry}]
settings:
  KAFKA_BROKERS: kafka.streams.svc:9092
  TOPICS: ^logs\..*
  TABLE: logs.lines
secret:
  values:
    CLICKHOUSE_DSN: clickhouse://loader:change-me@clickhouse.data.svc:9000/logs
monitoring: {podMonitor: true}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: spot, operator: Exists}]
