module record

go 1.26.0

require github.com/open-telemetry/opentelemetry-collector-contrib/exporter/clickhouseexporter v0.165.1
