package handler

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sluice/offsets"
)

// commitMark is the metadata of a pipeline's commits. A group that holds it
// proves that the pipeline has had a state.
func commitMark(pipeline string) string { return "sluice:" + pipeline }

// look checks the table and finds the topics. It writes nothing.
func (s *session) look(ctx context.Context) (Cluster, error) {
	if err := s.retry(ctx, s.describe); err != nil {
		return Cluster{}, err
	}
	return s.topics(ctx)
}

func (s *session) topics(ctx context.Context) (Cluster, error) {
	return retrying(ctx, s, func(ctx context.Context) (Cluster, error) { return s.Kafka.Describe(ctx, s.Options.Topics) })
}

// open checks the table and reads the state, which must suit this configuration.
// It writes nothing.
func (s *session) open(ctx context.Context) (Cluster, error) {
	cluster, err := s.look(ctx)
	if err != nil {
		return cluster, err
	}
	if err := s.readOrLost(ctx, cluster); err != nil {
		return cluster, err
	}
	return cluster, s.conflict(s.state(), cluster)
}

// readOrLost reads the state, and halts if it is missing though the group shows
// that there was one. Starting anew would load everything a second time.
func (s *session) readOrLost(ctx context.Context, cluster Cluster) error {
	if err := s.read(ctx); err != nil || s.state().Seq > 0 {
		return err
	}
	commits, err := s.ownCommits(ctx, cluster)
	if err != nil || len(commits) == 0 {
		return err
	}
	// A worker that started beside this one may have made both since the read.
	if err := s.read(ctx); err != nil || s.state().Seq > 0 {
		return err
	}
	return stateLost(s.Options.Pipeline, fmt.Sprintf("is missing, though group %q holds its commits", s.Options.Group))
}

// ownCommits returns the offsets that this pipeline has mirrored to its group.
func (s *session) ownCommits(ctx context.Context, cluster Cluster) (map[offsets.Key]int64, error) {
	group, err := s.group(ctx, s.Options.Group, cluster.Keys())
	commits := map[offsets.Key]int64{}
	for key, c := range group.Commits {
		if c.Metadata == commitMark(s.Options.Pipeline) {
			commits[key] = c.Offset
		}
	}
	return commits, err
}

func (s *session) group(ctx context.Context, name string, keys []offsets.Key) (Group, error) {
	return retrying(ctx, s, func(ctx context.Context) (Group, error) { return s.Kafka.Group(ctx, name, keys) })
}

func (s *session) source(cluster Cluster) offsets.Source {
	return offsets.Source{Cluster: cluster.ID, Format: s.Format, Target: s.table.Name}
}

// differences lists how this configuration departs from the one that a state was
// kept for. An added topic is no difference, and only the live lane needs them all.
func (s *session) differences(state *offsets.State, cluster Cluster, live bool) []string {
	if state.Seq == 0 {
		return nil
	}
	var found []string
	compare := func(what, stored, given string) {
		if stored != given && stored != "" {
			found = append(found, fmt.Sprintf("its %s is %q, not %q", what, stored, given))
		}
	}
	given := s.source(cluster)
	compare("Kafka cluster", state.Source.Cluster, given.Cluster)
	compare("format", state.Source.Format, given.Format)
	compare("table", state.Source.Target, given.Target)
	if lane := state.Lane(offsets.Live); live && lane != nil {
		for _, topic := range lane.Topics {
			if !s.subscribes(topic) {
				found = append(found, fmt.Sprintf("it loads %q, which SLUICE_TOPICS leaves out", topic))
			}
		}
	}
	return found
}

// subscribes reports whether the configured topics name or match a topic.
func (s *session) subscribes(topic string) bool {
	return slices.ContainsFunc(s.Options.Topics, func(given string) bool {
		if given == topic || !strings.HasPrefix(given, "^") || strings.HasPrefix(topic, "^") {
			return given == topic
		}
		matches, err := regexp.MatchString(given, topic)
		return err == nil && matches
	})
}

func (s *session) conflict(state *offsets.State, cluster Cluster) error {
	found := s.differences(state, cluster, s.lane == offsets.Live)
	if len(found) == 0 {
		return nil
	}
	return &ConfigError{conflictError(state.Pipeline, found)}
}

func conflictError(pipeline string, differences []string) error {
	return fmt.Errorf("pipeline %q was set up otherwise: %s. Nothing was written. For a separate pipeline, set SLUICE_PIPELINE "+
		"to another name. If the change is meant, run: sluice resolve --accept-change", pipeline, strings.Join(differences, "; "))
}

// ensureLane returns this session's lane in a state that is being changed. It
// creates the lane if it is new, and fills in a state that is.
func (s *session) ensureLane(state *offsets.State, cluster Cluster) *offsets.Lane {
	state.Source = s.source(cluster)
	if state.Lane(s.lane) == nil {
		state.Lanes = append(state.Lanes, offsets.Lane{Name: s.lane, Generation: s.Runtime.Random(), Created: s.Runtime.Now().UTC()})
	}
	return state.Lane(s.lane)
}
