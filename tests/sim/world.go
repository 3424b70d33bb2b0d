package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

const (
	// deadline is the insert deadline.
	deadline = 2 * time.Second
	// Records arrive until recordsEnd, and faults strike until faultsEnd.
	recordsEnd = 3 * time.Second
	faultsEnd  = 15 * time.Second
	// progressEnd is when all must be loaded.
	progressEnd = 3 * time.Minute

	pipelineName = "db.orders"
	groupName    = "sluice.db.orders"
)

// Outcome is what a run came to.
type Outcome struct {
	// Violations is empty if the promise held, and loading went on.
	Violations []string
	Records    int
	Faults     [faultKinds]int
	Halts      map[offsets.HaltKind]int
	Replays    int
	Doubts     int
	// Digest is the same for two runs only if they took the same course.
	Digest uint64
}

// FaultName names an index of Outcome.Faults.
func FaultName(i int) string { return fault(i).String() }

// world is one run.
type world struct {
	*scheduler
	kafka      *kafka
	clickhouse *clickhouse
	registry   *registry
	options    handler.Options
	// strict is the setting that the next worker starts with.
	strict     bool
	onBadValue coerce.BadValueMode

	enabled [faultKinds]bool
	// atSteps lists those of the enabled faults that strike at any step.
	atSteps    []fault
	faultRate  float64
	faultsLeft int
	// shakenUntil is the end of the spell after a fault in the midst of a batch.
	shakenUntil time.Duration

	workers []*worker
	person  person
	// errands counts what is scheduled and must be done before the run ends.
	errands int
	ending  bool
	// unattended says that nobody answers a halt.
	unattended bool

	trace   io.Writer
	outcome Outcome
}

func (p *Player) newWorld(seed uint64, trace io.Writer) *world {
	w := &world{scheduler: &scheduler{rand: rand.New(rand.NewPCG(seed, 0x511ce)), idle: &p.idle}, trace: trace, strict: true, onBadValue: coerce.OnBadReject}
	w.kafka, w.clickhouse, w.registry = &kafka{world: w}, &clickhouse{world: w}, &registry{world: w}
	w.outcome.Halts = map[offsets.HaltKind]int{}
	w.options = handler.Options{
		Pipeline: pipelineName, Topics: []string{topicName}, Group: groupName, Start: handler.Point{Kind: handler.Earliest},
		BatchRows: 4, BatchBytes: 1 << 20, BatchInterval: 200 * time.Millisecond, ShutdownGrace: 10 * time.Second,
		InsertDeadline: deadline, OnDoubt: handler.DoubtHalt, MaxRejectShare: 1, RejectRun: 10000,
	}
	return w
}

// Player plays runs, one after another. Its zero value is ready.
type Player struct {
	// Focus names faults that every run has, with few others, and traits of its table, such as "view" or "no logs".
	// It finds sooner what only they bring about.
	Focus []string

	idle coroutines
}

// Close frees what the player keeps between runs.
func (p *Player) Close() { p.idle.close() }

// Run plays the run of a seed. If trace is not nil, the run is told there.
func (p *Player) Run(seed uint64, trace io.Writer) (outcome Outcome) {
	w := p.newWorld(seed, trace)
	defer w.close()
	defer func() {
		if r := recover(); r != nil {
			w.violate("panic: %v", r)
			outcome = w.outcome
		}
	}()
	w.arrange(p.Focus)
	w.play()
	w.outcome.Digest = w.rand.Uint64() ^ uint64(w.now) ^ w.issued
	return w.outcome
}

// play runs until all is loaded, lets every process end, and checks the result.
func (w *world) play() {
	writes, loaded := -1, false
	done := w.run(progressEnd, func() bool {
		if w.errands > 0 || w.person.busy {
			return false
		}
		if writes != len(w.clickhouse.own.writes) {
			writes, loaded = len(w.clickhouse.own.writes), w.loaded()
		}
		return loaded && w.loaded() || len(w.outcome.Violations) > 0
	})
	if !done {
		w.violate("loading did not go on after the faults had stopped")
	}
	// What is frozen or on its way must still do no harm.
	w.ending, w.faultsLeft = true, 0
	for _, k := range w.workers {
		k.stop()
	}
	if !w.run(w.now+time.Minute, func() bool { return !slices.ContainsFunc(w.procs, func(p *process) bool { return !p.dead }) }) {
		w.violate("a worker did not stop when it was told to")
	}
	w.run(w.now+2*deadline, func() bool { return false })
	// Records that a run which was cut short never came to are not lost.
	if len(w.outcome.Violations) == 0 {
		w.audit()
	}
}

func (w *world) state() *offsets.State {
	own := &w.clickhouse.own
	state, err := offsets.Decode(pipelineName, own.topAt(len(own.writes)))
	if err != nil {
		w.violate("the state does not decode: %v", err)
		return &offsets.State{}
	}
	return state
}

// loaded reports whether the live lane is at the end of every log.
func (w *world) loaded() bool {
	own := &w.clickhouse.own
	caughtUp := 0
	for _, row := range own.topAt(len(own.writes)) {
		switch {
		case row.Kind == offsets.KindBatch:
			return false
		case row.Kind == offsets.KindPartition && row.NextOffset == w.kafka.logs[row.Partition].end():
			caughtUp++
		}
	}
	return caughtUp == len(w.kafka.logs)
}

// errand does something later, and keeps the run going until then.
func (w *world) errand(in time.Duration, do func()) {
	w.errands++
	w.after(in, func() {
		w.errands--
		do()
	})
}

// pipeline wires the real handler to the fakes, for one process.
func (w *world) pipeline(p *process, strict bool) *handler.Pipeline {
	codec, err := coerce.NewCodec(format{strict, &schemaCache{registry: w.registry}}, coerce.Options{OnBadValue: w.onBadValue})
	if err != nil {
		panic(err)
	}
	log := slog.New(slog.DiscardHandler)
	if w.trace != nil {
		log = slog.New(slog.NewTextHandler(traceWriter{w}, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: dropTime}))
	}
	c := w.clickhouse
	return &handler.Pipeline{
		Options: w.options, Format: "sim", Codec: codec,
		Kafka: w.kafka, Store: &store{clickhouse: c}, Target: c, DeadLetters: deadLetters{c}, History: history{c},
		Runtime: p, Observer: observer{&w.outcome}, Log: log, Host: p.name,
	}
}

// worker is a process that a supervisor starts again whenever it ends.
type worker struct {
	proc *process
	stop context.CancelFunc
}

// supervise keeps a process running. One that is finite is left alone once it succeeds.
func (w *world) supervise(name string, finite bool, main func(context.Context, *process) error) {
	k, succeeded := &worker{}, false
	w.workers = append(w.workers, k)
	if finite {
		w.errands++
	}
	var watch func()
	watch = func() {
		if succeeded || w.ending {
			return
		}
		if k.proc == nil || k.proc.dead {
			ctx, stop := context.WithCancel(context.Background())
			k.stop = stop
			k.proc = w.spawn(name, func(p *process) {
				err := main(ctx, p)
				w.tracef("exit: %v", err)
				if succeeded = finite && err == nil; succeeded {
					w.errands--
				}
				w.judgeExit(ctx, err)
			})
		}
		w.after(w.between(100*time.Millisecond, 1500*time.Millisecond), watch)
	}
	watch()
}

// judgeExit calls a person for a halt. No other failure has a cause in a run, but
// for a stop in the midst of an outage.
func (w *world) judgeExit(ctx context.Context, err error) {
	switch halt, halted := errors.AsType[*offsets.Halt](err); {
	case halted:
		w.checkNoReceipt(halt)
		w.person.call(w)
	case err == nil, ctx.Err() != nil, errors.Is(err, handler.ErrRestart), errors.Is(err, context.Canceled):
	default:
		w.violate("a process failed: %v", err)
	}
}

func (w *world) violate(format string, args ...any) {
	w.outcome.Violations = append(w.outcome.Violations, fmt.Sprintf(format, args...))
	w.tracef("VIOLATION: "+format, args...)
}

// observer counts what the outcome reports.
type observer struct{ outcome *Outcome }

func (observer) Ready(bool)              {}
func (observer) Alive()                  {}
func (observer) Lag([]handler.Lag)       {}
func (observer) Conflict()               {}
func (observer) Retry(string)            {}
func (observer) Halted(offsets.HaltKind) {}
func (o observer) Doubt()                { o.outcome.Doubts++ }

func (o observer) Finished(b handler.BatchReport) {
	if b.Replayed {
		o.outcome.Replays++
	}
}
