package fleet

import (
	"context"
	"errors"
	"fmt"

	"sluice/handler"
)

func (f *fleet) reloadOften(ctx context.Context) {
	for f.Runtime.Sleep(ctx, f.Options.ReloadInterval) == nil {
		f.reloadNow(ctx)
	}
}

// reloadNow reads the definitions and puts them into effect, if they are good.
func (f *fleet) reloadNow(ctx context.Context) {
	f.reading.Lock()
	defer f.reading.Unlock()
	defer f.wake()
	if ctx.Err() != nil {
		return
	}
	pipelines, err := f.Catalog.Pipelines(ctx)
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		err = f.apply(pipelines)
	}
	f.complain(err)
}

// complain logs what is wrong with the definitions, once for as long as it lasts.
func (f *fleet) complain(err error) {
	f.Monitor.DefinitionsBroken(err != nil)
	complaint := ""
	if err != nil {
		complaint = err.Error()
	}
	switch {
	case complaint == f.complaint:
	case err == nil:
		f.Log.Info("the definitions are good again")
	case is[*handler.AwayError](err):
		f.Log.Warn("the definitions cannot be read; the last good ones run on", "error", err)
	default:
		f.Log.Error("the definitions are broken; the last good ones run on", "error", err)
	}
	f.complaint = complaint
}

// apply starts, replaces and stops members, and waits for none of them. Its error
// lists the pipelines that are broken.
func (f *fleet) apply(pipelines []Pipeline) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var broken []error
	var starts []func()
	defined := map[string]bool{}
	for _, p := range pipelines {
		name := p.Options.Pipeline
		defined[name] = true
		if p.Broken != nil {
			p.Fingerprint = p.Broken.Error()
			broken = append(broken, fmt.Errorf("pipeline %q: %w", name, p.Broken))
		}
		old := f.members[name]
		if old != nil && (old.Fingerprint == p.Fingerprint || p.Broken != nil && old.Broken == nil) {
			continue
		}
		if old != nil {
			f.dismiss(old, "the pipeline's definition changed: it restarts after its batch")
		}
		starts = append(starts, f.admit(p))
	}
	for name, m := range f.members {
		if !defined[name] {
			f.dismiss(m, "the pipeline is no longer defined: it stops after its batch")
		}
	}
	if len(f.members) > 0 || f.emptySince.IsZero() {
		f.emptySince = f.Runtime.Now()
	}
	// All accounts are open by now, so the first to start does not take the whole budget.
	for _, start := range starts {
		start()
	}
	return errors.Join(broken...)
}

func (f *fleet) dismiss(m *member, why string) {
	m.log.Info(why)
	m.stop()
	delete(f.members, m.name())
	f.leaving[m.name()], f.changed = m, true
	f.Runtime.Go(func() {
		<-m.stopped
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.leaving[m.name()] != m {
			return
		}
		delete(f.leaving, m.name())
		if f.members[m.name()] == nil {
			f.Monitor.Remove(m.name())
		}
	})
}

// admit makes a member, and returns the function that starts it.
func (f *fleet) admit(p Pipeline) func() {
	name := p.Options.Pipeline
	ctx, stop := context.WithCancel(f.life)
	m := &member{Pipeline: p, log: f.Log.With("pipeline", name), observer: f.Monitor.Observer(name), stop: stop, stopped: make(chan struct{})}
	f.members[name], f.changed = m, true
	before, account := f.leaving[name], f.budget.open(max(p.Priority, 1), p.Options.BatchBytes, p.Servers)
	return func() {
		f.Runtime.Go(func() {
			defer f.wake()
			defer close(m.stopped)
			defer account.close()
			defer stop()
			// Two definitions of one pipeline never run side by side in a process.
			if before != nil {
				<-before.stopped
			}
			f.keep(ctx, m, account)
		})
	}
}
