# A push gateway repeats a worker's last push until it is swept. So gauges are
# taken "unless" their push is old. A scraped worker has no push_time_seconds.
groups:
  - name: sluice
    rules:
      - alert: SluiceHalted
        # Kubernetes restarts a halted worker every 5 minutes at the slowest.
        expr: |
          max by (pipeline, kind) (
            max_over_time(sluice_halted[6m]) unless on (job, instance) (time() - push_time_seconds > 600)
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is halted: {{ $labels.kind }}"
          description: Loading has stopped until a person decides. Run `sluice resolve` to see the cause and the ways out.

      - alert: SluiceStalled
        expr: |
          sum by (pipeline) (sluice_lag_records unless on (job, instance) (time() - push_time_seconds > 120)) > 0
          unless on (pipeline) (sluice_last_batch_timestamp_seconds > time() - 300)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has lag, and finishes no batch"
          description: Run `sluice status` to see whether it is paused, and read a worker's log for what it waits on.

      - alert: SluiceNoWorker
        # The lag is KEDA's, by the name that the chart gives its triggers, or kafka_exporter's,
        # by the default group. One that falls has a worker, though none may be scraped.
        expr: |
          max by (pipeline) (
            label_replace(
              keda_scaler_metrics_value{scaler=~"sluice/.+"} > 0 and resets(keda_scaler_metrics_value[5m]) == 0,
              "pipeline", "$1", "scaler", "sluice/(.+)/[^/]*"
            ) or label_replace(
              kafka_consumergroup_lag{consumergroup=~"sluice[.].+", consumergroup!~".+[.]backfill[.][0-9a-f]{16}"} > 0
              and resets(kafka_consumergroup_lag[5m]) == 0,
              "pipeline", "$1", "consumergroup", "sluice[.](.+)"
            )
          )
          unless on (pipeline) (max_over_time(sluice_ready[6m]) unless on (job, instance) (time() - push_time_seconds > 360))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has lag, and no worker"
          description: Look at the events of its jobs and pods, for an image that cannot be pulled, a missing Secret, a quota or a full cluster.

      - alert: SluiceLagUnseen
        expr: |
          increase(keda_scaled_job_errors_total{scaledJob=~".*sluice.*"}[5m]) > 0
          or increase(keda_scaled_object_errors_total{scaledObject=~".*sluice.*"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "KEDA cannot read the lag of {{ $labels.scaledJob }}{{ $labels.scaledObject }}, so it starts no worker"
          description: KEDA's log has the error. It dials the brokers from its own namespace, with its own login.

      - alert: SluiceFailing
        expr: |
          max by (pipeline) (
            (sluice_failures_total > 0 unless on (job, instance) (time() - push_time_seconds > 600))
            or (sluice_ready == 0 unless on (job, instance) (time() - push_time_seconds > 120))
          )
          unless on (pipeline) (max_over_time(sluice_ready[5m]) == 1 unless on (job, instance) (time() - push_time_seconds > 300))
          unless on (pipeline) (sluice_last_batch_timestamp_seconds > time() - 600)
          unless on (pipeline) (sluice_halted unless on (job, instance) (time() - push_time_seconds > 600))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No worker of {{ $labels.pipeline }} becomes ready"
          description: The last line of a worker's log names the cause. `sluice doctor` runs the same checks.

      - alert: SluiceLagging
        expr: |
          max by (pipeline) (sluice_lag_seconds unless on (job, instance) (time() - push_time_seconds > 120)) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is over 15 minutes behind"
          description: Compare the phases on the dashboard. Add workers before the lag reaches the topic's retention.

      - alert: SluiceServiceAway
        expr: |
          sum by (pipeline, service) (increase(sluice_retries_total[3m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} keeps waiting for {{ $labels.service }}"
          description: Loading goes on by itself when the service is back. A worker's log has the error.

      - alert: SluiceRejecting
        # increase() misses what a young process counted before its first scrape.
        expr: |
          sum by (pipeline) (
            (sluice_rejects_total and on (job, instance) (process_start_time_seconds > time() - 900))
            or increase(sluice_rejects_total[15m])
          ) / sum by (pipeline) (
            (sluice_records_total and on (job, instance) (process_start_time_seconds > time() - 900))
            or increase(sluice_records_total[15m])
          ) > 0.01
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} rejects over 1% of its records"
          description: The reasons are in sluice_dead_letters. Once the cause is mended, run `sluice redrive`.

      - alert: SluiceDefinitionsBroken
        expr: |
          sluice_definitions_broken == 1 unless on (job, instance) (time() - push_time_seconds > 120)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses its latest pipeline definitions"
          description: The earlier ones stay in force until the process restarts. Its log names the line that is wrong.
