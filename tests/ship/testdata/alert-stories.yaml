# Each story gives one sample a minute, and says which alerts fire when.
rule_files: [../../../helm/sluice/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: A job halts, and its last push stays on the gateway
    interval: 1m
    input_series:
      - {series: 'sluice_halted{job="j", instance="a", pipeline="p", kind="doubt"}', values: 1x40}
      - {series: 'sluice_failures_total{job="j", instance="a", pipeline="p"}', values: 1x40}
      - {series: 'sluice_ready{job="j", instance="a", pipeline="p"}', values: 0x40}
      - {series: 'push_time_seconds{job="j", instance="a"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 5m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: [{labels: '{alertname="SluiceHalted"}', value: 1}]}
      - {eval_time: 30m, expr: *firing , exp_samples: []}

  - name: A halted worker is restarted again and again, which is one alert
    interval: 1m
    input_series:
      - {series: 'sluice_halted{job="j", instance="a", pipeline="p", kind="doubt"}', values: 1x40}
      - {series: 'sluice_failures_total{job="j", instance="a", pipeline="p"}', values: 1x40}
      - {series: 'sluice_ready{job="j", instance="a", pipeline="p"}', values: 0x40}
      - {series: 'push_time_seconds{job="j", instance="a"}', values: 0+60x40}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceHalted"}', value: 1}]}

  - name: A job with a wrong setting is restarted again and again
    interval: 1m
    input_series:
      - {series: 'sluice_failures_total{job="j", instance="a", pipeline="p"}', values: 1x40}
      - {series: 'sluice_ready{job="j", instance="a", pipeline="p"}', values: 0x40}
      - {series: 'push_time_seconds{job="j", instance="a"}', values: 0+60x40}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing , exp_samples: []}
      - {eval_time: 15m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceFailing"}', value: 1}]}

  - name: A worker never passes its checks
    interval: 1m
    input_series:
      - {series: 'sluice_ready{job="j", instance="a", pipeline="p"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceFailing"}', value: 1}]}

  - name: Short jobs come and go, and are never seen ready
    interval: 1m
    input_series:
      - {series: 'sluice_ready{job="j", instance="a", pipeline="p"}', values: 0x40}
      - {series: 'push_time_seconds{job="j", instance="a"}', values: 0+60x40}
      - {series: 'sluice_last_batch_timestamp_seconds{job="j", instance="a", pipeline="p"}', values: 0+60x40}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing , exp_samples: []}

  - name: A job was killed while it was behind, and the topic is quiet since
    interval: 1m
    input_series:
      - {series: 'sluice_ready{job="j", instance="a", pipeline="p"}', values: 1x40}
      - {series: 'sluice_lag_records{job="j", instance="a", pipeline="p"}', values: 500x40}
      - {series: 'sluice_lag_seconds{job="j", instance="a", pipeline="p"}', values: 2000x40}
      - {series: 'push_time_seconds{job="j", instance="a"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing , exp_samples: []}

  - name: Batches stop after ten minutes
    interval: 1m
    input_series:
      - {series: 'sluice_lag_records{job="j", instance="a", pipeline="p"}', values: 500x40}
      - {series: 'sluice_last_batch_timestamp_seconds{job="j", instance="a", pipeline="p"}', values: 0+60x10 600x30}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing , exp_samples: []}
      - {eval_time: 30m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceStalled"}', value: 1}]}

  - name: A worker loads, but stays behind
    interval: 1m
    input_series:
      - {series: 'sluice_lag_records{job="j", instance="a", pipeline="p"}', values: 500x40}
      - {series: 'sluice_lag_seconds{job="j", instance="a", pipeline="p"}', values: 2000x40}
      - {series: 'sluice_last_batch_timestamp_seconds{job="j", instance="a", pipeline="p"}', values: 0+60x40}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing , exp_samples: []}
      - {eval_time: 20m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceLagging"}', value: 1}]}

  - name: ClickHouse is away for two minutes, and later for good
    interval: 1m
    input_series:
      - {series: 'sluice_retries_total{job="j", instance="a", pipeline="p", service="clickhouse"}', values: 0 5 10x18 15+5x20}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing , exp_samples: []}
      - {eval_time: 35m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceServiceAway"}', value: 1}]}

  - name: A producer starts to send bad messages
    interval: 1m
    input_series:
      - {series: 'sluice_records_total{job="j", instance="a", pipeline="p"}', values: 0+1000x40}
      - {series: 'sluice_rejects_total{job="j", instance="a", pipeline="p"}', values: 0+1x20 100+100x20}
      - {series: 'process_start_time_seconds{job="j", instance="a"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing , exp_samples: []}
      - {eval_time: 25m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceRejecting"}', value: 1}]}

  - name: A job rejects half of its records before its first scrape
    interval: 1m
    input_series:
      - {series: 'sluice_records_total{job="j", instance="a", pipeline="p"}', values: 100x40}
      - {series: 'sluice_rejects_total{job="j", instance="a", pipeline="p"}', values: 50x40}
      - {series: 'process_start_time_seconds{job="j", instance="a"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceRejecting"}', value: 1}]}
      - {eval_time: 20m, expr: *firing , exp_samples: []}

  - name: Definitions are broken, and then mended
    interval: 1m
    input_series:
      - {series: 'sluice_definitions_broken{job="j", instance="a"}', values: 1x10 0x10}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceDefinitionsBroken"}', value: 1}]}
      - {eval_time: 15m, expr: *firing , exp_samples: []}

  - name: KEDA sees lag, its jobs never start, and then one does
    interval: 1m
    input_series:
      - {series: 'keda_scaler_metrics_value{scaledObject="orders-sluice", scaler="sluice/shop.orders/orders"}', values: 5+100x40}
      - {series: 'sluice_ready{job="j", instance="old", pipeline="shop.orders"}', values: 0x40}
      - {series: 'push_time_seconds{job="j", instance="old"}', values: -1000x40}
      - {series: 'sluice_ready{job="j", instance="other", pipeline="shop.refunds"}', values: 1x40}
      - {series: 'sluice_ready{job="j", instance="new", pipeline="shop.orders"}', values: _x20 1x20}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing , exp_samples: []}
      - eval_time: 15m
        expr: count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="SluiceNoWorker", pipeline="shop.orders"}', value: 1}]
      - {eval_time: 25m, expr: *firing , exp_samples: []}

  - name: An exporter sees lag, and there is neither KEDA nor a worker
    interval: 1m
    input_series:
      - {series: 'kafka_consumergroup_lag{consumergroup="sluice.shop.orders", partition="0"}', values: 7x40}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="SluiceNoWorker", pipeline="shop.orders"}', value: 1}]

  - name: No worker is heard of, but the lag is none, falls, is a backfill's or is another program's
    interval: 1m
    input_series:
      - {series: 'keda_scaler_metrics_value{scaler="sluice/quiet/a"}', values: 0x40}
      - {series: 'keda_scaler_metrics_value{scaler="sluice/unscraped/"}', values: 9000-100x40}
      - {series: 'keda_scaler_metrics_value{scaler="kafkaScaler"}', values: 9x40}
      - {series: 'kafka_consumergroup_lag{consumergroup="sluice.quiet.backfill.00112233445566ff"}', values: 9x40}
      - {series: 'keda_scaled_job_errors_total{scaledJob="mailer"}', values: 0+6x40}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing , exp_samples: []}

  - name: KEDA cannot reach the brokers, and then can
    interval: 1m
    input_series:
      - {series: 'keda_scaled_job_errors_total{scaledJob="orders-sluice"}', values: 0+6x20 120x20}
      - {series: 'keda_scaled_object_errors_total{scaledObject="logs-sluice"}', values: 0+6x20 120x20}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing , exp_samples: [{labels: '{alertname="SluiceLagUnseen"}', value: 2}]}
      - {eval_time: 30m, expr: *firing , exp_samples: []}
