package handler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"sluice/offsets"
)

// Remedy is a person's answer to a halt. Its values are the flags of `sluice resolve`.
type Remedy string

// The remedies.
const (
	// Replay sends all of a halted batch again, or goes on from an older state. It may repeat rows.
	Replay Remedy = "replay"
	// Landed says that a doubted batch is wholly there.
	Landed Remedy = "landed"
	// TrustToken sends a doubted batch again under its own token.
	TrustToken Remedy = "token"
	// SkipBatch gives up a halted batch, and may lose rows.
	SkipBatch Remedy = "skip"
	// DeadLetter puts all of a halted batch's messages in the dead letters.
	DeadLetter Remedy = "dead-letter"
	// RaiseDeadline gives a halted batch ResolveRequest.Deadline for its inserts.
	RaiseDeadline Remedy = "deadline"
	// SkipGap accepts the loss of what retention has deleted.
	SkipGap Remedy = "skip-gap"
	// AdoptTopic goes on with a recreated or truncated log.
	AdoptTopic Remedy = "adopt-topic"
	// AcceptChange stores this configuration's cluster, topics, format and target.
	AcceptChange Remedy = "accept-change"
	// FollowMirror moves to another cluster, and finds each partition's place there.
	FollowMirror Remedy = "follow-mirror"
	// FromCommits rebuilds a lost state from the group's commits.
	FromCommits Remedy = "from-commits"
	// StartOver replaces a lost state with a new one, at START.
	StartOver Remedy = "start-over"
)

// Trouble is something that stops a pipeline, and the ways out.
type Trouble struct {
	Lane string `json:"lane"`
	// Kind is a halt's kind, or "conflict".
	Kind     string          `json:"kind"`
	Message  string          `json:"message"`
	Ranges   []offsets.Range `json:"ranges,omitempty"`
	Remedies []Remedy        `json:"remedies"`
	// Tables says what each table has of a halted batch.
	Tables []TableCount `json:"tables,omitempty"`

	halt *offsets.Halt
}

// ResolveRequest is a remedy with its argument.
type ResolveRequest struct {
	Remedy   Remedy
	Deadline time.Duration
}

func remedies(h *offsets.Halt, state *offsets.State) []Remedy {
	switch h.Kind {
	case offsets.HaltRetention:
		return []Remedy{SkipGap}
	case offsets.HaltRecreated, offsets.HaltTruncated:
		return []Remedy{AdoptTopic}
	case offsets.HaltStateLost, offsets.HaltStateBroken:
		if state != nil && state.Seq > 0 {
			return []Remedy{FromCommits, Replay}
		}
		return []Remedy{FromCommits, StartOver}
	case offsets.HaltDoubt:
		if b := state.Batch(h.Batch); b != nil && b.Attempt.Send == offsets.SendAll {
			return []Remedy{Replay, DeadLetter, SkipBatch, Landed, TrustToken}
		}
		return []Remedy{Replay, DeadLetter, SkipBatch, Landed}
	case offsets.HaltShardGone:
		return []Remedy{Replay, DeadLetter, SkipBatch, Landed}
	case offsets.HaltTooHeavy:
		return []Remedy{RaiseDeadline, Replay, DeadLetter, SkipBatch}
	default:
		if h.Batch != 0 {
			return []Remedy{Replay, DeadLetter, SkipBatch}
		}
		return []Remedy{}
	}
}

// resolver finds a pipeline's troubles, and applies remedies.
type resolver struct {
	*Command
	cluster Cluster
	// logs holds the bounds of every partition that Kafka has.
	logs map[offsets.Key]offsets.Interval
	// beforeSwap, if a remedy sets it, runs once the person has agreed.
	beforeSwap func(context.Context) error
}

// Troubles lists what is in doubt, missing or in conflict. It writes nothing.
func (p *Pipeline) Troubles(ctx context.Context) ([]Trouble, error) {
	r := &resolver{Command: p.NewCommand("")}
	troubles, err := r.troubles(ctx)
	for i := 0; err == nil && i < len(troubles); i++ {
		if h := troubles[i].halt; h != nil && h.Batch != 0 && r.state().Batch(h.Batch) != nil {
			troubles[i].Tables, err = r.census(ctx, r.state().Batch(h.Batch))
		}
	}
	return troubles, err
}

// troubles lists the stored halts, and those that a worker would come to.
func (r *resolver) troubles(ctx context.Context) (_ []Trouble, err error) {
	if r.cluster, err = r.startup.look(ctx); err != nil {
		return nil, err
	}
	if err := r.startup.readOrLost(ctx, r.cluster); err != nil {
		if h, ok := errors.AsType[*offsets.Halt](err); ok {
			return []Trouble{r.trouble(offsets.Live, h)}, nil
		}
		return nil, err
	}
	state, keys := r.state(), r.cluster.Keys()
	if found := r.startup.differences(state, r.cluster, true); len(found) > 0 {
		t := Trouble{Lane: offsets.Live, Kind: "conflict", Message: conflictError(state.Pipeline, found).Error(), Remedies: []Remedy{AcceptChange}}
		if moves(state, r.cluster) {
			t.Remedies = append(t.Remedies, FollowMirror)
		}
		return []Trouble{t}, nil
	}
	if len(keys) > 0 {
		if r.logs, err = r.topics.bounds(ctx, keys); err != nil {
			return nil, err
		}
	}
	// Offsets may have moved on while the logs' starts were read.
	if err := r.register.Read(ctx); err != nil {
		return nil, err
	}
	troubles := []Trouble{}
	for _, lane := range r.state().Lanes {
		h := lane.Halt
		if h == nil && lane.Name != offsets.Redrive {
			h = cmp.Or(recreated(state, r.cluster, state.Keys(lane.Name)), retention(r.state(), lane.Name, keys, r.logs))
		}
		if h != nil {
			troubles = append(troubles, r.trouble(lane.Name, h))
		}
	}
	if len(troubles) > 0 {
		return troubles, nil
	}
	lane, h, err := r.logTrouble(ctx, state)
	if h != nil {
		troubles = append(troubles, r.trouble(lane, h))
	}
	return troubles, err
}

func (r *resolver) trouble(lane string, h *offsets.Halt) Trouble {
	t := Trouble{Lane: lane, Kind: string(h.Kind), Message: h.Message, Remedies: remedies(h, r.state()), halt: h}
	if h.Kind == offsets.HaltRetention {
		t.Ranges = gaps(r.state(), lane, r.cluster.Keys(), r.logs)
	} else if h.Batch != 0 && r.state().Batch(h.Batch) != nil {
		t.Ranges = r.state().Batch(h.Batch).Ranges()
	}
	return t
}

// Resolve applies a remedy to the first trouble that it fits, and records what
// was given up.
func (p *Pipeline) Resolve(ctx context.Context, req ResolveRequest, confirm Confirm) (Change, error) {
	r := &resolver{Command: p.NewCommand("")}
	troubles, err := r.troubles(ctx)
	if err != nil {
		return Change{}, err
	}
	i := slices.IndexFunc(troubles, func(t Trouble) bool { return slices.Contains(t.Remedies, req.Remedy) })
	if i < 0 {
		return Change{}, misconfigured("nothing in pipeline %q calls for --%s, so nothing was changed. To see what is open, run: sluice resolve",
			p.Options.Pipeline, req.Remedy)
	}
	switch {
	case req.Remedy == Landed:
		return r.vouch(ctx, troubles[i], confirm)
	case req.Remedy == StartOver || req.Remedy == FromCommits && !slices.Contains(troubles[i].Remedies, Replay):
		return r.replaceState(ctx, req.Remedy, confirm)
	}
	apply, err := r.remedy(ctx, troubles[i], req)
	if err != nil {
		return Change{}, err
	}
	change, err := apply(r.state().Clone())
	if err != nil {
		return change, err
	}
	if err := confirm(change); err != nil {
		return change, err
	}
	if r.beforeSwap != nil {
		if err := r.beforeSwap(ctx); err != nil {
			return change, err
		}
	}
	// The swap may pass unseen. Its second run then finds the trouble gone, or finds
	// a new halt, which nobody has agreed to the remedy for.
	var swapped bool
	var answered time.Time
	err = r.act(ctx, troubles[i].Lane, &change, func(state *offsets.State) error {
		var since time.Time
		if lane := state.Lane(troubles[i].Lane); lane != nil && lane.Halt != nil {
			since = lane.Halt.Since
		}
		if swapped && !answered.IsZero() && !since.Equal(answered) {
			return offsets.ErrUnchanged
		}
		done, err := apply(state)
		switch {
		case err == nil:
			change, swapped, answered = done, true, since
		case swapped && errors.Is(err, errResolved):
			return offsets.ErrUnchanged
		}
		return err
	})
	if err == nil {
		r.topics.mirrorAlone(ctx)
	}
	return change, err
}

var errResolved = errors.New("the trouble has been resolved meanwhile, so nothing was changed. To see what is open, run: sluice resolve")

// treatment applies a remedy to a state. On an error it leaves the state alone.
type treatment func(*offsets.State) (Change, error)

func (r *resolver) remedy(ctx context.Context, t Trouble, req ResolveRequest) (treatment, error) {
	if t.Kind == string(offsets.HaltStateLost) {
		return r.olderState(ctx, req.Remedy)
	}
	switch req.Remedy {
	case SkipGap:
		return r.skipGap(t.Lane), nil
	case AdoptTopic:
		if t.halt.Kind == offsets.HaltRecreated {
			return r.adoptRecreated, nil
		}
		return r.adoptTruncated(ctx, t)
	case AcceptChange:
		return r.acceptChange(ctx)
	case FollowMirror:
		return r.followMirror(ctx)
	default:
		return r.decideBatch(ctx, t, req)
	}
}
