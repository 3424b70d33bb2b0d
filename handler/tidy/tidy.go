// Package tidy gives up dead letters, and removes pipelines.
package tidy

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"sluice/handler"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// clause spells a filter for the history.
func clause(f handler.LetterFilter) string {
	var terms []string
	add := func(given bool, format, value string) {
		if given {
			terms = append(terms, fmt.Sprintf(format, value))
		}
	}
	add(f.Cause != "", " with cause %q", string(f.Cause))
	add(f.Column != "", " in column %q", f.Column)
	add(!f.From.IsZero(), " from %s", f.From.UTC().Format(time.RFC3339))
	add(!f.To.IsZero(), " before %s", f.To.UTC().Format(time.RFC3339))
	return strings.Join(terms, "")
}

// Store is what a handler.Store must also be for letters to be discarded, or the pipeline forgotten.
type Store interface {
	// OpenLetters counts the letters that match, of every incarnation, and are neither loaded nor discarded.
	OpenLetters(ctx context.Context, filter handler.LetterFilter) (int64, error)
	// DiscardLetters sets the LoadedBy of those letters to handler.Discarded.
	DiscardLetters(ctx context.Context, filter handler.LetterFilter) error
	// Erase deletes the pipeline's dead letters, and then its state.
	Erase(ctx context.Context) error
}

type tidying struct {
	*handler.Command
	store Store
}

func open(ctx context.Context, p *handler.Pipeline) (tidying, error) {
	store, able := p.Store.(Store)
	if !able {
		return tidying{}, &handler.ConfigError{Err: errors.New("this store cannot discard letters or forget a pipeline")}
	}
	t := tidying{p.NewCommand(""), store}
	return t, t.ReadState(ctx)
}

func (t tidying) state() *offsets.State { return t.Register.State() }

func (t tidying) count(ctx context.Context, filter handler.LetterFilter) (int64, error) {
	return outage.Value(ctx, t.Wait, func(ctx context.Context) (int64, error) { return t.store.OpenLetters(ctx, filter) })
}

// Discard gives up dead letters, so that no redrive loads them and no audit misses them.
func Discard(ctx context.Context, p *handler.Pipeline, filter handler.LetterFilter, confirm handler.Confirm) (handler.Change, error) {
	t, err := open(ctx, p)
	if err != nil {
		return handler.Change{}, err
	}
	if len(t.state().PendingOf(offsets.Redrive)) > 0 {
		return handler.Change{}, errors.New("a redrive has a batch pending, so nothing was discarded. Let it finish, or run it again")
	}
	// Letters that come after the count must not go unseen, and a pending batch may yet write some.
	counted := filter
	ends := []time.Time{t.Register.Now()}
	for _, b := range t.state().Pending {
		ends = append(ends, b.PlannedAt)
	}
	for _, end := range ends {
		if counted.To.IsZero() || end.Before(counted.To) {
			counted.To = end
		}
	}
	count, err := t.count(ctx, counted)
	if err != nil || count == 0 {
		return handler.Change{Summary: "No dead letter matches, so none is discarded."}, err
	}
	summary := "%d dead letters%s are discarded. No redrive loads them, and their messages stay in sluice_dead_letters."
	if count == 1 {
		summary = "%d dead letter%s is discarded. No redrive loads it, and its message stays in sluice_dead_letters."
	}
	change := handler.Change{Summary: fmt.Sprintf(summary, count, clause(filter))}
	if err := confirm(change); err != nil {
		return change, err
	}
	// The record goes first: a crash then leaves letters that are still there to see.
	if err := t.Register.Act(ctx, "", func(*offsets.State) (string, []offsets.Range, error) { return change.Summary, nil, nil }); err != nil {
		return change, err
	}
	return change, t.Wait.Retry(ctx, func(ctx context.Context) error { return t.store.DiscardLetters(ctx, counted) })
}

// Forget removes a pipeline's state and dead letters. Its rows and its history stay.
func Forget(ctx context.Context, p *handler.Pipeline, confirm handler.Confirm) (handler.Change, error) {
	// A state that is not whole can be forgotten too, and a removal that was cut short may leave one.
	t, err := open(ctx, p)
	halt, halted := errors.AsType[*offsets.Halt](err)
	if err != nil && (!halted || halt.Kind != offsets.HaltStateBroken) {
		return handler.Change{}, err
	}
	marked, err := t.markedCommits(ctx)
	if err != nil {
		return handler.Change{}, err
	}
	letters, err := t.count(ctx, handler.LetterFilter{})
	if err != nil {
		return handler.Change{}, err
	}
	change := handler.Change{Summary: t.spellForgetting(letters)}
	if err := confirm(change); err != nil {
		return change, err
	}
	if !halted {
		// The pause keeps a worker that has just started from planning on a state that is going.
		err := t.Register.Act(ctx, "", func(state *offsets.State) (string, []offsets.Range, error) {
			_ = state.SetPaused(true) // It may be paused already.
			return change.Summary, nil, nil
		})
		if err != nil {
			return change, err
		}
	}
	// With the marks left, the next worker of this name would take the state for lost.
	if len(marked) > 0 {
		if err := t.Wait.Retry(ctx, func(ctx context.Context) error { return p.Kafka.Commit(ctx, p.Options.Group, marked) }); err != nil {
			return change, fmt.Errorf("the pipeline is paused, and not yet forgotten: %w", err)
		}
	}
	return change, t.Wait.Retry(ctx, t.store.Erase)
}

// markedCommits gives the group's commits that carry this pipeline's mark, without it. It fails while the group has members.
func (t tidying) markedCommits(ctx context.Context) (commits []handler.Commit, err error) {
	if t.Kafka == nil {
		return nil, nil
	}
	topics := t.Options.Topics
	if state := t.state(); state != nil {
		topics = nil
		for _, p := range state.Partitions {
			// A topic may be gone, which a pattern does not mind.
			topics = append(topics, "^"+regexp.QuoteMeta(p.Topic)+"$")
		}
	}
	cluster, err := outage.Value(ctx, t.Wait, func(ctx context.Context) (handler.Cluster, error) {
		return t.Kafka.Describe(ctx, slices.Compact(topics))
	})
	if err != nil {
		return nil, err
	}
	keys := cluster.Keys()
	group, err := outage.Value(ctx, t.Wait, func(ctx context.Context) (handler.Group, error) { return t.Kafka.Group(ctx, t.Options.Group, keys) })
	if len(group.Members) > 0 {
		return nil, &handler.ConfigError{Err: fmt.Errorf(
			"group %q has %d members, so nothing was changed. Stop the workers for good, and run this again", t.Options.Group, len(group.Members))}
	}
	for _, key := range keys {
		if c, ok := group.Commits[key]; ok && c.Marks(t.Options.Pipeline) {
			commits = append(commits, handler.Commit{Key: key, Offset: c.Offset})
		}
	}
	return commits, err
}

func (t tidying) spellForgetting(letters int64) string {
	summary := fmt.Sprintf("Pipeline %q is forgotten: its offsets are removed, and its dead letters, of which %d are not loaded. Its rows and its history stay. "+
		"A worker that starts under this name loads from SLUICE_START, and may repeat rows.", t.Options.Pipeline, letters)
	if state := t.state(); state != nil && (len(state.Pending) > 0 || state.Repairing()) {
		summary += " A batch or a repair is unfinished, and stays as far as it came."
	}
	if t.Kafka == nil {
		summary += " Without SLUICE_KAFKA_BROKERS its group is left as it is, so such a worker first halts, and asks for: sluice resolve --start-over"
	}
	return summary
}
