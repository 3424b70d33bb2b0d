package app

import (
	"sluice/handler"
	"sluice/handler/fleet"
)

// kafkaGroup is a consumer group on one cluster.
type kafkaGroup struct {
	cluster handler.Kafka
	name    string
}

// keepGroupsApart breaks each pipeline whose group is another's, as when kafka_group
// leaves out the part in which two topics differ. A group stays with the pipeline
// that had it before, so that a new topic stops no old one. It returns the owners.
func keepGroupsApart(pipelines []fleet.Pipeline, before map[kafkaGroup]string) map[kafkaGroup]string {
	owners := map[kafkaGroup]string{}
	for _, p := range pipelines {
		group := kafkaGroup{p.Kafka, p.Options.Group}
		if p.Broken == nil && (owners[group] == "" || before[group] == p.Options.Pipeline) {
			owners[group] = p.Options.Pipeline
		}
	}
	for i, p := range pipelines {
		owner := owners[kafkaGroup{p.Kafka, p.Options.Group}]
		if p.Broken == nil && owner != p.Options.Pipeline {
			pipelines[i].Broken = configError("pipelines %q and %q would share the Kafka group %q, but each needs its own. Put {topic} in kafka_group",
				owner, p.Options.Pipeline, p.Options.Group)
		}
	}
	return owners
}
