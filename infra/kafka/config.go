package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Config says how to reach a cluster.
type Config struct {
	Brokers       []string `envconfig:"KAFKA_BROKERS" desc:"Brokers, as host:port, comma-separated. Required, unless KAFKA_CLIENT_PROPERTIES names them."`
	PrefetchBytes int      `envconfig:"KAFKA_PREFETCH_BYTES" default:"16MiB" unit:"bytes" desc:"About how many bytes of messages are fetched ahead: 1MiB at least. Each broker's reply may add a sixteenth of it, times the topic's compression ratio. Raise it for distant brokers."`

	ClientProperties string `envconfig:"KAFKA_CLIENT_PROPERTIES" desc:"A Java client.properties file, from which the brokers and the security settings are taken, the JAAS line included. The other Kafka settings override it."`
	TLS
	SASL

	Properties map[string]string `prefix:"RDKAFKA_" desc:"Any librdkafka property, with underscores for dots: SLUICE_RDKAFKA_SESSION_TIMEOUT_MS. It overrides the other Kafka settings. One that would break the promise is refused."`
}

const (
	defaultPrefetchBytes = 16 << 20
	minPrefetchBytes     = 1 << 20
	maxPrefetchBytes     = 1 << 30
)

// Validate returns one error for each wrong setting, joined. It reads no file,
// so what a client.properties may supply is checked by Open.
func (c Config) Validate() error {
	var errs []error
	if c.ClientProperties == "" {
		errs = settings{Config: c}.check()
	}
	if c.PrefetchBytes != 0 && (c.PrefetchBytes < minPrefetchBytes || c.PrefetchBytes > maxPrefetchBytes) {
		errs = append(errs, fmt.Errorf("SLUICE_KAFKA_PREFETCH_BYTES is %d, but must be from 1MiB to 1GiB", c.PrefetchBytes))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Properties)) {
		if err := checkProperty(propertyName(name), c.Properties[name]); err != nil {
			errs = append(errs, fmt.Errorf("SLUICE_RDKAFKA_%s %w", strings.ToUpper(name), err))
		}
	}
	return errors.Join(errs...)
}
