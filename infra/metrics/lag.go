package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/handler"
)

// maxPartitions bounds the partitions that have lag series of their own.
const maxPartitions = 256

// lagCollector shows the latest figures as one snapshot, so that a scrape never
// sees a partition that has gone to another worker, or half of an update.
type lagCollector struct {
	records, seconds, owned *prometheus.Desc

	mu   sync.Mutex
	lags []handler.Lag
}

func newLagCollector() *lagCollector {
	labels := []string{"topic", "partition"}
	return &lagCollector{
		records: prometheus.NewDesc("sluice_lag_records", "Offsets between a partition's position and its end.", labels, nil),
		seconds: prometheus.NewDesc("sluice_lag_seconds", "Age of the last record loaded from a partition, or 0 when it is caught up.", labels, nil),
		owned:   prometheus.NewDesc("sluice_owned_partitions", "Partitions that this worker owns.", nil, nil),
	}
}

func (c *lagCollector) set(lags []handler.Lag) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lags = append(c.lags[:0], lags...)
}

func (c *lagCollector) Describe(out chan<- *prometheus.Desc) {
	out <- c.records
	out <- c.seconds
	out <- c.owned
}

// Collect names the partitions that are furthest behind. The rest share one
// series, so that a sum of records and a maximum of seconds stay right.
func (c *lagCollector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	lags := slices.Clone(c.lags)
	c.mu.Unlock()

	show := func(topic, partition string, lag handler.Lag) {
		out <- prometheus.MustNewConstMetric(c.records, prometheus.GaugeValue, float64(lag.Records), topic, partition)
		out <- prometheus.MustNewConstMetric(c.seconds, prometheus.GaugeValue, lag.Age.Seconds(), topic, partition)
	}
	out <- prometheus.MustNewConstMetric(c.owned, prometheus.GaugeValue, float64(len(lags)))
	slices.SortStableFunc(lags, func(a, b handler.Lag) int { return cmp.Compare(b.Records, a.Records) })
	var rest handler.Lag
	for i, lag := range lags {
		if i < maxPartitions {
			show(labelValue(lag.Topic), strconv.Itoa(int(lag.Partition)), lag)
			continue
		}
		rest.Records += lag.Records
		rest.Age = max(rest.Age, lag.Age)
	}
	if len(lags) > maxPartitions {
		show(other, other, rest)
	}
}
