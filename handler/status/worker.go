package status

import (
	"fmt"
)

const clientPrefix = "sluice-"

// ClientID names a process to Kafka, so that its group shows its host. The
// brokers know only an address, which in Kubernetes says little.
func ClientID(host string, random uint64) string {
	return fmt.Sprintf("%s%s-%06x", clientPrefix, host, random&0xffffff)
}
