# scaledJob:  KEDA starts jobs while there is lag, and none runs while there is not.
# deployment: workers that stay up, which KEDA scales if deployment.autoscale is on.
# backfill:   a Job that loads one range, and ends. Install it as a second release.
# A halt or a wrong setting fails a backfill at once. In the other modes the container restarts,
# with a back-off of up to 5 minutes, and a job is replaced a little after maxRuntimeSeconds.
mode: scaledJob

image:
  # Where you pushed the image that the Dockerfile builds.
  repository: ""
  # By default it is the chart's appVersion.
  tag: ""
  # sha256:…, in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Any of sluice's settings that is not secret, without SLUICE_. A list is joined with commas.
# KEDA's triggers are made from the same settings. It dials the brokers from its own namespace,
# so the names that they advertise must resolve there too.
settings: {}
#  KAFKA_BROKERS: [kafka-0.kafka.streams.svc:9092, kafka-1.kafka.streams.svc:9092]
#  TOPICS: [orders]
#  TABLE: shop.orders

# The one Secret that the pods and KEDA read. Its keys are named like settings. For a
# setting that names a file, such as KAFKA_TLS_CA, the key holds the file's content.
secret:
  # A Secret that you made, and the keys in it that are to be used.
  existing: ""
  keys: [CLICKHOUSE_DSN]
  # Or else, what the chart puts in a Secret of its own.
  values: {}

# The text of a file of pipeline definitions, for many pipelines in one process.
definitions: ""

# How long a stopping worker may take to finish its batches. Keep it above INSERT_DEADLINE.
# The pod's grace period is 15 seconds longer.
shutdownGraceSeconds: 75

scaledJob:
  # A job ends when it has been caught up for this long.
  idleExitSeconds: 60
  # It ends after this long in any case, so that upgrades and scaling down take effect.
  maxRuntimeSeconds: 900
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3

deployment:
  replicas: 1
  # Let KEDA choose the number of replicas.
  autoscale: false
  # With autoscale: how long there must be no lag before the last replica goes.
  cooldownSeconds: 300

backfill:
  # earliest or a TIME.
  from: ""
  # By default it ends where the live pipeline began.
  to: ""
  # Pods that share the work.
  parallelism: 1
  # Pods that may fail before the Job does. Each new one resumes.
  backoffLimit: 10

keda:
  # Start no new workers, as while the pipeline is paused.
  paused: false
  pollingIntervalSeconds: 10
  # With several triggers, a ScaledJob adds these to the workers that the lag asks for,
  # so keep maxWorkers within the number of partitions.
  minWorkers: 0
  maxWorkers: 8
  # One worker for each this many records of lag, and never more than there are partitions.
  lagPerWorker: 500000
  # More topics to watch, where TOPICS holds a pattern, which KEDA cannot match. With none, set
  # minWorkers to 1, and it watches those that the group has commits for.
  topics: []
  # Laid over the metadata of each Kafka trigger.
  triggerMetadata: {}
  # The name of a TriggerAuthentication of your own, as for Kerberos, OAuth, Java stores or
  # KAFKA_CLIENT_PROPERTIES. It holds the whole login: sasl, tls and, for MSK IAM,
  # saslTokenProvider, which the chart adds only where Helm can read the cluster.
  triggerAuthentication: ""
  # Further triggers, as KEDA spells them. The chart makes none from definitions.
  extraTriggers: []

monitoring:
  port: 9090
  # For the Prometheus operator. Jobs should push instead: see PUSH_GATEWAYS.
  podMonitor: false
  # The alerts and the dashboard cover all pipelines, so turn them on in one release only.
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # Labels for those three, by which Prometheus or Grafana selects them.
  labels: {}

# Batches are fitted to the memory limit, and threads to a CPU limit if there is one.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 512Mi}

serviceAccount:
  create: true
  # By default it is the release's full name, or "default" if none is created.
  name: ""
  annotations: {}

# These two meet the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Keep "sluice" in it, or the alert SluiceLagUnseen misses this release.
fullnameOverride: ""
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
