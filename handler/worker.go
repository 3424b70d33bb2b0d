package handler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/handler/internal/intake"
	"sluice/handler/internal/mirror"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

const (
	// tendEvery is how often a worker with nothing to write reads the state.
	tendEvery = 2 * time.Second
	// sleepFor is how often it does so instead, on a service that sleeps while it is left alone.
	sleepFor = time.Hour
	// rideWithin is the longest that a finish waits for the next plan to ride on.
	rideWithin = time.Second
	// busyPoll and idlePoll bound one wait for records, with a job running and
	// without. The first is how late the job's end may be noticed.
	busyPoll = 5 * time.Millisecond
	idlePoll = 250 * time.Millisecond
	// releaseAfter is the quiet after which the batches' memory is given back.
	releaseAfter = 10 * time.Second
)

// worker loads one lane. Its loop reads Kafka and never waits for ClickHouse,
// so that it stays in its group. All else runs beside it in jobs, one at a time,
// and the worker's parts belong to the job while one runs.
type worker struct {
	parts
	consumer Consumer
	intake   intake.Intake
	// runs is room for one poll's.
	runs   []intake.Run
	mirror mirror.Mirror
	lag    lagMeter
	job    *job
	// fetching gets what the codec misses, or is nil.
	fetching *aside

	// work ends when the worker gives up, which is a grace period after it is
	// told to stop.
	work   context.Context
	giveUp context.CancelFunc
	// onNews, if set, is shown the state after each job.
	onNews func(*offsets.State)

	began time.Time
	// quietSince is the last rebalance or record. It is zero before the first.
	quietSince time.Time
	tendAt     time.Time
	// leaveAt is the earliest time to look again whether an idle exit is due.
	leaveAt time.Time
	watch   idleWatch
	// joiningAt is when the worker asked to join its group.
	joiningAt, joinWarnedAt time.Time
	// readAt holds reading back: for the rate limit, or while the codec's source is away.
	readAt time.Time
	// restarts is the count that the state had at the start.
	restarts  uint64
	heard     *Heard
	gone      []GoneError
	width     width
	released  bool
	kafkaAway *outage.Outage
	codecAway *outage.Outage

	// stoppedAt is when the worker was told to stop, and outcome what it then returns.
	stoppedAt time.Time
	outcome   error
}

// job is one spell of work with ClickHouse.
type job struct {
	task Task
	// vital says that stopping it would leave a batch pending or unwritten.
	vital bool
	// then runs in the loop, if the job succeeded.
	then func()
	err  error
}

// Run loads until ctx ends, the options or a shutdown end it, or it fails. When
// ctx ends it finishes the batches in hand, leaves the group and returns nil.
func (p *Pipeline) Run(ctx context.Context) error {
	s := p.newParts(offsets.Live)
	return runWorker(ctx, s, nil, func(ctx context.Context) (membership, error) {
		cluster, err := s.startup.open(ctx)
		if err != nil {
			return membership{}, err
		}
		if err := s.wait.Retry(ctx, s.Store.Prepare); err != nil {
			return membership{}, err
		}
		if err := s.target.noticeSwap(ctx); err != nil {
			return membership{}, err
		}
		return membership{s.Options.Group, s.Options.Topics}, s.startup.enrol(ctx, cluster)
	})
}

// membership is the group that spreads a lane's partitions. It is zero for a
// lane with nothing to load.
type membership struct {
	group  string
	topics []string
}

// runWorker prepares the worker's lane, and loads it.
func runWorker(ctx context.Context, s parts, onNews func(*offsets.State), prepare func(context.Context) (membership, error)) error {
	w := &worker{parts: s, onNews: onNews, began: s.Runtime.Now(), kafkaAway: s.wait.Begin(), codecAway: s.wait.Begin()}
	w.work, w.giveUp = context.WithCancel(context.WithoutCancel(ctx))
	defer w.giveUp()
	err := w.run(ctx, prepare)
	s.Observer.Ready(false)
	if halt, ok := errors.AsType[*offsets.Halt](err); ok {
		s.Observer.Halted(halt.Kind)
	}
	return err
}

func (w *worker) run(ctx context.Context, prepare func(context.Context) (membership, error)) error {
	var member membership
	w.start(false, nil, func(ctx context.Context) (err error) {
		if member, err = prepare(ctx); err != nil {
			return err
		}
		return w.settler.recheck(ctx)
	})
	for !w.job.task.Wait(idlePoll) {
		w.heed(ctx)
	}
	gaveUp, told := w.work.Err() != nil, ctx.Err() != nil
	switch err := w.collect(); {
	case gaveUp && !told:
		return errors.New("SLUICE_MAX_RUNTIME passed before loading could begin. The warnings above name the service that was waited for")
	case gaveUp:
		return nil //nolint:nilerr // It was told to stop before it held anything, and the error only says so.
	case err != nil || member.group == "":
		return w.leave(err)
	}
	w.listen()
	consumer, err := w.Kafka.Join(member.group, member.topics)
	if err != nil {
		return w.leave(err)
	}
	w.attach(consumer)
	w.joiningAt = w.Runtime.Now()
	w.Log.Info("joining the group", "group", member.group, "table", w.target.table.Name, "worker", w.register.Worker)
	err = w.leave(w.loop(ctx))
	w.Log.Info("leaving the group", "records", w.settler.loaded.Records, "rows", w.settler.loaded.Rows, "rejected", w.settler.loaded.Rejected)
	if closeErr := consumer.Close(); closeErr != nil {
		w.Log.Warn("the group was not left in order, and will notice by itself", "error", closeErr.Error())
	}
	return err
}

func (w *worker) loop(ctx context.Context) error {
	for {
		w.Observer.Alive()
		w.heed(ctx)
		if w.job != nil && w.job.task.Wait(0) {
			if err := w.digest(); err != nil {
				return err
			}
		}
		if w.job == nil {
			if w.stopping() && w.intake.Empty() && !w.register.Carrying() {
				return w.outcome
			}
			if err := w.schedule(); err != nil {
				return err
			}
		}
		if err := w.poll(); err != nil {
			return err
		}
		w.mirror.Tick(w.work)
		w.lag.tick(w.work)
		w.warnOfSlowJoin()
	}
}

// start begins a job.
func (w *worker) start(vital bool, then func(), f func(context.Context) error) {
	j := &job{vital: vital, then: then}
	j.task = w.Runtime.Go(func() { j.err = f(w.work) })
	w.job = j
}

// collect takes the worker's parts back from a job that has ended.
func (w *worker) collect() error {
	j := w.job
	w.job = nil
	if j.err == nil && j.then != nil {
		j.then()
	}
	return j.err
}

// digest acts on what a job has learnt.
func (w *worker) digest() error {
	vital := w.job.vital
	if err := w.collect(); err != nil {
		switch {
		case w.work.Err() == nil:
			return err
		case vital || w.register.Carrying():
			return fmt.Errorf("stopped after SLUICE_SHUTDOWN_GRACE=%s with a batch in hand. Nothing is lost: the next worker finishes it: %w",
				w.Options.ShutdownGrace, err)
		}
	}
	state := w.state()
	if w.onNews != nil {
		w.onNews(state)
	}
	w.obey(state)
	w.follow()
	if w.work.Err() != nil {
		return w.intake.Drop()
	}
	return w.align()
}

// schedule starts the job that is due, if any is.
func (w *worker) schedule() error {
	now, in := w.Runtime.Now(), &w.intake
	if w.stopping() {
		in.Hurry()
	}
	switch {
	case !in.Empty() && in.DueIn() == 0:
		d, err := in.Seal()
		if err != nil {
			return err
		}
		w.released = false
		w.startStep(d)
	case w.register.Carrying() && !in.Empty() && in.DueIn() <= rideWithin:
	case w.register.Carrying() || !now.Before(w.tendAt) && !w.letsSleep(now):
		w.startStep(nil)
	case w.idle() && !now.Before(w.leaveAt):
		w.startIdleCheck()
	case in.Empty() && !w.released && now.Sub(w.quietSince) >= releaseAfter:
		w.released = true
		return in.Release()
	}
	return nil
}
