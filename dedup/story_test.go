package dedup_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/dedup"
	"sluice/offsets"
	"sluice/shard"
)

// A story is a file in testdata: what happens, a line of "----", and what the core makes
// of it. A blank line parts it from the next telling. Every change of the state is the
// real one, and every step comes from dedup.Next.
func TestStories(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for telling := range strings.SplitSeq(string(text), "\n\n") {
			t.Run(filepath.Base(file), func(t *testing.T) {
				events, want, found := strings.Cut(telling, "----\n")
				require.True(t, found)
				s := newStory(t)
				for line := range strings.Lines(events) {
					if !strings.HasPrefix(line, "#") {
						s.play(strings.TrimSpace(line))
					}
				}
				require.Equal(t, strings.TrimSpace(want), strings.Join(append(s.told, s.rows()), "\n"), events)
			})
		}
	}
}

var orders = offsets.Key{Topic: "orders"}

type story struct {
	*testing.T
	server
	state, backup *offsets.State
	workers       map[string]*dedup.Case
	// letter is the time of the dead letter of the batch's last record, or zero.
	letter time.Time
	told   []string
}

func newStory(t *testing.T) *story {
	s := &story{T: t, state: &offsets.State{}, workers: map[string]*dedup.Case{}}
	s.now, s.booted, s.release = time.Unix(1_900_000_000, 0), time.Unix(1_800_000_000, 0), "26.7"
	s.shard = shardID
	s.addTable("events")
	s.state.OpenLane(offsets.Source{}, offsets.Live, 1, s.now)
	s.state.Add(orders, "").Enrol(offsets.Start{Offset: 100})
	s.backup = s.state.Clone()
	return s
}

// change swaps a change in.
func (s *story) change(f func(*offsets.State) error) {
	next := s.state.Clone()
	require.NoError(s, f(next))
	require.NoError(s, offsets.CheckChange(s.state, next))
	s.state = next
}

func (s *story) batch() *offsets.Batch { return s.state.Batch(1) }

func (s *story) token() string { return dedup.Token(1, s.batch().Attempt.Number, shardID) }

func (s *story) worker(name string) *dedup.Case {
	if s.workers[name] == nil {
		w := dedup.Worker{ID: name, Lane: offsets.Live, Agrees: true, Shards: []string{s.shard}, Idempotent: s.has("a replacing engine")}
		if !s.has("positions") || s.has("a view") {
			w.NoEvidence = "it has a view, or no positions"
		}
		s.workers[name] = &dedup.Case{Worker: w}
	}
	return s.workers[name]
}

func (s *story) play(line string) {
	if happening, ok := s.happenings()[line]; ok {
		happening()
		return
	}
	if traits, ok := strings.CutPrefix(line, "the table has "); ok {
		s.traits = traits
		if s.has("a view") {
			s.addTable("by_day")
		}
		return
	}
	name, deed, _ := strings.Cut(line, " ")
	if name == "somebody" {
		s.decide(deed)
		return
	}
	switch w := s.worker(name); deed {
	case "plans orders/0 [100,200)":
		s.plan(w)
	case "begins anew, having sent nothing":
		s.carryOut(w, dedup.Step{Action: dedup.Begin, Attempt: offsets.SendAll})
	case "dies":
		delete(s.workers, name)
	case "has other settings":
		w.Agrees = false
	case "has ON_DOUBT=token":
		w.TrustsRestarts = true
	case "has ON_DOUBT=replay":
		w.Replays = true
	case "rejects offset 199 for a passing reason":
		s.letter = dedup.LetterTime(s.batch())
	case "takes orders/0", "goes on":
		s.settle(w, time.Hour)
	case "waits 10 s for orders/0":
		s.settle(w, 10*time.Second)
	default:
		s.try(w, deed)
	}
}

func (s *story) plan(w *dedup.Case) {
	part := offsets.Part{Range: offsets.Range{Key: orders, Interval: offsets.Interval{Start: 100, End: 200}}, Records: 100}
	w.Built = &offsets.Expected{Rows: []int{100}, Counts: offsets.Counts{Records: 100}}
	b := offsets.Batch{
		ID: 1, Lane: offsets.Live, Parts: []offsets.Part{part}, Records: 100, Provable: w.NoEvidence == "", Routing: shard.Routing{Shards: []string{shardID}},
		Deadline: storyT, PlannedAt: s.now, Attempt: offsets.Attempt{Send: offsets.SendAll, Worker: w.ID, StartedAt: s.now, Gauges: s.gauges(), Expected: w.Built},
	}
	s.change(func(state *offsets.State) error { return state.Plan(b, 1) })
	w.Progress, w.Seen = dedup.Fresh(&b, w.ID, s.now)
}

// try is a first insert, which goes as the story says.
func (s *story) try(w *dedup.Case, deed string) {
	token := s.token()
	w.Tries[0], w.Seen = dedup.Unknown, dedup.Seen{Since: s.now}
	switch deed {
	case "inserts, and freezes with the acknowledgement":
		w.Acks[0] = s.complete(token, false, 0, 1)
	case "inserts, reply lost":
		s.complete(token, false, 0, 1)
	case "inserts, and half of it lands":
		s.insert(token, 0)
	case "inserts, and half of it lands, with the token of the rest":
		s.insert(token, 0)
		s.tables[0].tokens[fmt.Sprint(token, 1)] = true
	case "inserts, and a proxy holds the block", "inserts, which takes long":
		s.held, s.heldUntil = func() { s.complete(token, false, 0, 1) }, s.now.Add(storyT)
	case "gets its acknowledgement":
		w.Acks[0], s.heldUntil = s.complete(token, false, 0, 1), s.now
	default:
		require.Fail(s, "no such line", deed)
	}
}

// decide is a person's deed.
func (s *story) decide(deed string) {
	switch deed {
	case "runs resolve --landed":
		w := s.worker("resolve")
		w.Progress, w.Seen = dedup.Fresh(s.batch(), w.ID, s.now)
		w.Vouched = true
		s.settle(w, time.Hour)
	case "runs resolve --token":
		s.change(func(state *offsets.State) error { state.TrustToken(1, s.gauges(), 0); return nil })
		s.receipts = nil
		for _, t := range s.tables {
			t.parts, t.slots, t.vanished = 0, 0, false
		}
	case "backfills [100,200)":
		s.told = append(s.told, fmt.Sprint("the backfill has ", s.state.Partition(orders).Free(offsets.Interval{Start: 100, End: 200}).Len(), " offsets to load"))
	case "swaps in an older copy of the state":
		s.state = s.backup
		s.told = append(s.told, "the group's commits are past "+offsets.Describe(s.state.Beyond(map[offsets.Key]int64{orders: 200})))
	case "runs resolve --from-commits":
		s.change(func(state *offsets.State) error { state.CatchUp(map[offsets.Key]int64{orders: 200}); return nil })
		s.told = append(s.told, "the pipeline is at "+s.position())
	default:
		require.Fail(s, "no such line", deed)
	}
}

func (s *story) position() string {
	c, _ := s.state.Cursor(offsets.Live, orders)
	return fmt.Sprint(c.Next())
}

// settle carries out a worker's steps, for so long at most, and tells them.
func (s *story) settle(w *dedup.Case, patience time.Duration) {
	if w.Tries == nil {
		w.Progress, w.Seen = dedup.Fresh(s.batch(), w.ID, s.now)
	}
	var deeds []string
	for began, turns := s.now, 0; s.now.Sub(began) < patience; turns++ {
		require.Less(s, turns, 1000, deeds)
		w.Batch, w.Now = s.batch(), s.now
		step := dedup.Next(*w)
		if deed := s.carryOut(w, step); deed != "" {
			deeds = append(deeds, deed)
		}
		if step.Action == dedup.Finish || step.Action == dedup.Halt {
			break
		}
	}
	s.told = append(s.told, w.ID+" "+strings.Join(slices.Compact(deeds), "; "))
}

func (s *story) carryOut(w *dedup.Case, step dedup.Step) (deed string) {
	b, outdate := s.batch(), func() { w.Logs, w.Found, w.Gauges, w.Missing = nil, nil, nil, nil }
	lacking := slices.DeleteFunc([]int{0, 1}, func(half int) bool { return s.tables[0].copies[half] > 0 })
	switch step.Action {
	case dedup.Leave, dedup.Wait:
		if step.Action == dedup.Leave && w.Open != nil && w.Open.Running {
			deed = "leaves it while an insert is open"
		} else if step.Action == dedup.Wait {
			deed = "waits, since " + step.Reason
		}
		s.now, w.Open = s.now.Add(time.Second), nil
		outdate()
	case dedup.TakeOver:
		s.change(func(state *offsets.State) error { return state.Own(b, w.ID, s.now) })
		w.Tries[0], w.Seen = dedup.Unknown, dedup.Seen{Since: s.now}
	case dedup.ListTries:
		w.Note(dedup.Open{At: s.now, Running: s.now.Before(s.heldUntil), Silent: s.silent}, s.now)
	case dedup.ReadLogs:
		w.Logs = map[int]dedup.Logged{0: s.logs()}
	case dedup.ReadGauges:
		w.Gauges = s.gauges()
	case dedup.CountRows:
		w.Found = map[int]int{0: -1}
		if s.has("positions") {
			w.Found[0] = 100 - 50*len(lacking)
		}
	case dedup.Look:
		w.Missing = []int{50 * len(lacking)}
		return fmt.Sprintf("looks, and misses %d rows", w.Missing[0])
	case dedup.Build:
		w.Built = &offsets.Expected{Rows: []int{100}, Counts: offsets.Counts{Records: 100}}
		if dedup.Rejected(b, b.ID, s.letter) {
			return "keeps offset 199 rejected"
		}
	case dedup.WriteLetters:
		w.LettersWritten = true
	case dedup.Announce:
		w.Announced = true
	case dedup.MarkLetters:
		w.Marked = true
	case dedup.Send:
		if b.Attempt.Send == offsets.SendAll {
			lacking = []int{0, 1}
		}
		deed = fmt.Sprintf("sends %d rows under token %d", 50*len(lacking), b.Attempt.Number)
		w.Tries[0], w.Acks[0] = dedup.Unknown, s.complete(s.token(), len(step.Steady) > 0, lacking...)
		outdate()
	case dedup.Begin:
		next := offsets.Batch{Provable: w.NoEvidence == "", Routing: shard.Routing{Shards: w.Shards},
			Attempt: offsets.Attempt{Send: step.Attempt, Worker: w.ID, StartedAt: s.now, Gauges: s.gauges()}}
		s.change(func(state *offsets.State) error { return state.Begin(b, next) })
		w.Progress, w.Seen = dedup.Fresh(s.batch(), w.ID, s.now)
		w.Agrees, s.receipts = true, nil
		return "gives up the token, since " + step.Reason
	default:
		return s.end(w, step)
	}
	return deed
}

func (s *story) end(w *dedup.Case, step dedup.Step) string {
	if step.Action == dedup.Halt {
		halt := &offsets.Halt{Kind: step.Kind, Batch: 1}
		s.change(func(state *offsets.State) error { return state.SetHalt(offsets.Live, halt, offsets.Entry{}) })
		delete(s.workers, w.ID)
		_, reason, _ := strings.Cut(step.Reason, ": ")
		reason, _, _ = strings.Cut(reason, ". ")
		return "halts, since " + reason
	}
	require.Equal(s, dedup.Finish, step.Action)
	s.change(func(state *offsets.State) error {
		require.True(s, state.FinishOwned(offsets.Entry{ID: 1, Worker: w.ID, Attempt: s.batch().Attempt.Number}))
		return nil
	})
	var how string
	if w.Acks[0] == nil && len(step.Receipts) > 0 {
		how = "finds the receipt; "
	}
	if step.Risky {
		how = "trusts the token; "
	}
	return how + "finishes at " + s.position()
}
