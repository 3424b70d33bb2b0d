package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/handler"
	"sluice/offsets"
)

const clientPrefix = "sluice-"

// ClientID names a process to Kafka, so that its group shows its host. The
// brokers know only an address, which in Kubernetes says little.
func ClientID(host string, random uint64) string {
	return fmt.Sprintf("%s%s-%06x", clientPrefix, host, random&0xffffff)
}

// Worker is a member of the pipeline's group.
type Worker struct {
	// Host is the worker's own name for its machine, or else its address.
	Host       string `json:"host"`
	Address    string `json:"address"`
	ClientID   string `json:"client_id"`
	Partitions int    `json:"partitions"`
	// Foreign says that its client id is not of the form that sluice gives its workers.
	Foreign bool `json:"foreign"`
}

func workerOf(member handler.Member) Worker {
	address := strings.TrimPrefix(member.Host, "/")
	w := Worker{Host: address, Address: address, ClientID: member.ClientID, Partitions: len(member.Keys)}
	name, ours := strings.CutPrefix(member.ClientID, clientPrefix)
	cut := len(name) - len("-000000")
	w.Foreign = !ours || cut <= 0 || name[cut] != '-'
	if !w.Foreign {
		w.Host = name[:cut]
	}
	return w
}

func (v *Viewer) addWorkers(ctx context.Context, s *Status) error {
	group, err := v.Kafka.Group(ctx, v.Group, keysOf(s.Partitions))
	if err != nil {
		return err
	}
	if len(group.Members) == 0 && len(group.Commits) == 0 {
		return fmt.Errorf("group %q has no members and no commits. If the pipeline has another, set SLUICE_KAFKA_GROUP", v.Group)
	}
	s.Workers = []Worker{}
	owners := map[offsets.Key]string{}
	for _, member := range group.Members {
		worker := workerOf(member)
		s.Workers = append(s.Workers, worker)
		for _, key := range member.Keys {
			owners[key] = worker.Host
		}
	}
	slices.SortFunc(s.Workers, func(a, b Worker) int { return cmp.Compare(a.ClientID, b.ClientID) })
	for i := range s.Partitions {
		s.Partitions[i].Worker = owners[s.Partitions[i].Key]
	}
	return nil
}
