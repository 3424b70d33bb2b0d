apiVersion: v2
name: sluice
description: Loads Kafka topics into ClickHouse exactly once, as KEDA jobs, a Deployment or a backfill.
type: application
version: 1.0.0
appVersion: 1.0.0
# podFailurePolicy is on by default from 1.26.
kubeVersion: ">=1.26.0-0"
keywords: [kafka, clickhouse, keda]
annotations:
  licenses: Apache-2.0
