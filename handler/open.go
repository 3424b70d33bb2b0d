package handler

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sluice/handler/internal/register"
	"sluice/offsets"
)

// commitMark is the metadata of a pipeline's commits. A group that holds it
// proves that the pipeline has had a state.
func commitMark(pipeline string) string { return "sluice:" + pipeline }

// Marks reports whether a commit is one of that pipeline's own.
func (c Commit) Marks(pipeline string) bool { return c.Metadata == commitMark(pipeline) }

// startup holds a configuration against the state, and gives lanes their starts.
type startup struct {
	env
	target *target
	topics *topics
}

// look checks the table and finds the topics. It writes nothing.
func (s *startup) look(ctx context.Context) (Cluster, error) {
	if err := s.wait.Retry(ctx, s.target.describe); err != nil {
		return Cluster{}, err
	}
	return s.topics.list(ctx)
}

// open checks the table and reads the state, which must suit this configuration.
// It writes nothing.
func (s *startup) open(ctx context.Context) (Cluster, error) {
	cluster, err := s.look(ctx)
	if err != nil {
		return cluster, err
	}
	if err := s.readOrLost(ctx, cluster); err != nil {
		return cluster, err
	}
	return cluster, s.conflict(s.state(), cluster)
}

// readOrLost reads the state, and halts if the group's commits show that it is missing
// or old. Going on would load rows a second time. A commit follows its swap, so the
// commits are read first.
func (s *startup) readOrLost(ctx context.Context, cluster Cluster) error {
	commits, err := s.topics.ownCommits(ctx, cluster)
	if err != nil {
		return err
	}
	if err := s.register.Read(ctx); err != nil {
		return err
	}
	state := s.state()
	if state.Seq == 0 && len(commits) > 0 {
		return register.Lost(state, fmt.Sprintf("is missing, though group %q holds its commits", s.Options.Group))
	}
	if passed := state.Beyond(commits); len(passed) > 0 && state.Source.Cluster == cluster.ID {
		return register.Lost(state, fmt.Sprintf("has yet to load %s, though the commits of group %q are past that", offsets.Describe(passed), s.Options.Group))
	}
	return nil
}

func (s *startup) source(cluster Cluster) offsets.Source {
	return offsets.Source{Cluster: cluster.ID, Format: s.Format, Target: s.target.table.Name}
}

// differences lists how this configuration departs from the one that a state was
// kept for. An added topic is no difference, and only the live lane needs them all.
func (s *startup) differences(state *offsets.State, cluster Cluster, live bool) []string {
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
func (s *startup) subscribes(topic string) bool {
	return slices.ContainsFunc(s.Options.Topics, func(given string) bool {
		if given == topic || !strings.HasPrefix(given, "^") || strings.HasPrefix(topic, "^") {
			return given == topic
		}
		matches, err := regexp.MatchString(given, topic)
		return err == nil && matches
	})
}

func (s *startup) conflict(state *offsets.State, cluster Cluster) error {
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

// readExisting reads the state of a pipeline that must have run before.
func (s *startup) readExisting(ctx context.Context) error {
	if err := s.register.Read(ctx); err != nil || s.state().Seq > 0 {
		return err
	}
	return misconfigured("there is no pipeline %q in sluice_offsets. Check SLUICE_PIPELINE and SLUICE_STATE_DATABASE; "+
		"to list the pipelines, run: sluice status --all", s.Options.Pipeline)
}

// openLane adds a lane to a state that is being changed, unless it has it.
func (s *startup) openLane(state *offsets.State, cluster Cluster, lane string) {
	state.OpenLane(s.source(cluster), lane, s.Runtime.Random(), s.Runtime.Now())
}
