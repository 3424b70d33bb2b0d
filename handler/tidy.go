package handler

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"sluice/coerce"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// Discarded is the LoadedBy of a dead letter that a person has given up.
const Discarded offsets.BatchID = math.MaxUint64

// LetterFilter picks dead letters. Its empty fields match all.
type LetterFilter struct {
	// From and To bound the time of the reject. To is left out.
	From, To time.Time
	Cause    coerce.Cause
	Column   string
}

func (f LetterFilter) matches(l *Letter) bool {
	return !l.Time.Before(f.From) && (f.To.IsZero() || l.Time.Before(f.To)) &&
		(f.Cause == "" || f.Cause == l.Cause) && (f.Column == "" || f.Column == l.Column)
}

// clause spells the filter for the history.
func (f LetterFilter) clause() string {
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

// Tidier is what a Store must also be for letters to be discarded, or the pipeline forgotten.
type Tidier interface {
	// OpenLetters counts the letters that match, of every incarnation, and are neither loaded nor discarded.
	OpenLetters(ctx context.Context, filter LetterFilter) (int64, error)
	// DiscardLetters sets the LoadedBy of those letters to Discarded.
	DiscardLetters(ctx context.Context, filter LetterFilter) error
	// Erase deletes the pipeline's dead letters, and then its state.
	Erase(ctx context.Context) error
}

type tidying struct {
	*command
	Tidier
}

func (p *Pipeline) newTidying() (tidying, error) {
	tidier, able := p.Store.(Tidier)
	if !able {
		return tidying{}, misconfigured("this store cannot discard letters or forget a pipeline")
	}
	return tidying{p.newCommand(), tidier}, nil
}

func (t tidying) count(ctx context.Context, filter LetterFilter) (int64, error) {
	return outage.Value(ctx, t.wait, func(ctx context.Context) (int64, error) { return t.OpenLetters(ctx, filter) })
}

// Discard gives up dead letters, so that no redrive loads them and no audit misses them.
func (p *Pipeline) Discard(ctx context.Context, filter LetterFilter, confirm Confirm) (Change, error) {
	t, err := p.newTidying()
	if err == nil {
		err = t.startup.readExisting(ctx)
	}
	if err != nil {
		return Change{}, err
	}
	if len(t.state().PendingOf(offsets.Redrive)) > 0 {
		return Change{}, errors.New("a redrive has a batch pending, so nothing was discarded. Let it finish, or run it again")
	}
	// Letters that come after the count must not go unseen, and a pending batch may yet write some.
	counted := filter
	ends := []time.Time{t.register.Now()}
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
		return Change{Summary: "No dead letter matches, so none is discarded."}, err
	}
	change := Change{Summary: fmt.Sprintf("%d dead letters%s are discarded. No redrive loads them, and their messages stay in sluice_dead_letters.", count, filter.clause())}
	if err := confirm(change); err != nil {
		return change, err
	}
	// The record goes first: a crash then leaves letters that are still there to see.
	if err := t.act(ctx, "", &change, func(*offsets.State) error { return nil }); err != nil {
		return change, err
	}
	return change, t.wait.Retry(ctx, func(ctx context.Context) error { return t.DiscardLetters(ctx, counted) })
}

// Forget removes a pipeline's state and dead letters. Its rows and its history stay.
func (p *Pipeline) Forget(ctx context.Context, confirm Confirm) (Change, error) {
	t, err := p.newTidying()
	if err != nil {
		return Change{}, err
	}
	// A state that is not whole can be forgotten too, and a removal that was cut short may leave one.
	err = t.startup.readExisting(ctx)
	halt, halted := errors.AsType[*offsets.Halt](err)
	if err != nil && (!halted || halt.Kind != offsets.HaltStateBroken) {
		return Change{}, err
	}
	marked, err := t.markedCommits(ctx)
	if err != nil {
		return Change{}, err
	}
	letters, err := t.count(ctx, LetterFilter{})
	if err != nil {
		return Change{}, err
	}
	change := Change{Summary: t.spellForgetting(letters)}
	if err := confirm(change); err != nil {
		return change, err
	}
	if !halted {
		// The pause keeps a worker that has just started from planning on a state that is going.
		err := t.act(ctx, "", &change, func(state *offsets.State) error { return unless(state.SetPaused(true), offsets.ErrUnchanged) })
		if err != nil {
			return change, err
		}
	}
	// With the marks left, the next worker of this name would take the state for lost.
	if len(marked) > 0 {
		if err := t.wait.Retry(ctx, func(ctx context.Context) error { return p.Kafka.Commit(ctx, p.Options.Group, marked) }); err != nil {
			return change, fmt.Errorf("the pipeline is paused, and not yet forgotten: %w", err)
		}
	}
	return change, t.wait.Retry(ctx, t.Erase)
}

// markedCommits gives the group's commits that carry this pipeline's mark, without it. It fails while the group has members.
func (t tidying) markedCommits(ctx context.Context) (commits []Commit, err error) {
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
	cluster, err := outage.Value(ctx, t.wait, func(ctx context.Context) (Cluster, error) { return t.Kafka.Describe(ctx, slices.Compact(topics)) })
	if err != nil {
		return nil, err
	}
	keys := cluster.Keys()
	group, err := t.topics.group(ctx, t.Options.Group, keys)
	if len(group.Members) > 0 {
		return nil, misconfigured("group %q has %d members, so nothing was changed. Stop the workers for good, and run this again", t.Options.Group, len(group.Members))
	}
	for _, key := range keys {
		if c, ok := group.Commits[key]; ok && c.Metadata == commitMark(t.Options.Pipeline) {
			commits = append(commits, Commit{Key: key, Offset: c.Offset})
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
