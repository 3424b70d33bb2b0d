# Kafka, ClickHouse and sluice, for a first try. docs/deploy.md has the commands.
name: sluice

services:
  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      # The broker is healthy once the topic is there.
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic events --partitions 4
      start_period: 2m
      interval: 1m
      timeout: 30s

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    environment:
      CLICKHOUSE_PASSWORD: demo
    configs:
      - {source: table, target: /docker-entrypoint-initdb.d/table.sql}
    ports: ["127.0.0.1:8123:8123"]
    healthcheck:
      # While it runs table.sql, the server listens on loopback only.
      test: clickhouse-client --host clickhouse --password demo --query 'DESCRIBE demo.events'
      interval: 2s
      retries: 60

  sluice:
    build: .
    environment:
      SLUICE_KAFKA_BROKERS: kafka:9092
      SLUICE_TOPICS: events
      SLUICE_CLICKHOUSE_DSN: clickhouse://default:demo@clickhouse:9000/demo
      SLUICE_TABLE: events
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}
    read_only: true
    cap_drop: [ALL]
    mem_limit: 512m
    stop_grace_period: 30s
    restart: on-failure:3

configs:
  table:
    content: |
      CREATE DATABASE IF NOT EXISTS demo;
      CREATE TABLE IF NOT EXISTS demo.events (
          id UInt64,
          name String,
          _topic LowCardinality(String),
          _partition Int32,
          _offset Int64,
          _batch UInt64
      ) ENGINE = MergeTree ORDER BY id
      SETTINGS non_replicated_deduplication_window = 10000;
