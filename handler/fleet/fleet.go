// Package fleet runs many pipelines in one process.
//
// They share one budget of memory and inserts, and nothing else: one that halts
// or fails stops no other. Nothing here bears on what is loaded. A pipeline is
// only ever started, or stopped between batches, which its own protocol allows
// at any time.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/handler"
)

// Options are the settings of a process that runs pipelines from definitions.
type Options struct {
	MemoryBudget      int           `envconfig:"MEMORY_BUDGET" default:"96MiB" unit:"bytes" desc:"With definitions: the most bytes that the batches of all pipelines hold together. A quarter as much again is shared out for fetching ahead."`
	ConcurrentInserts int           `envconfig:"CONCURRENT_INSERTS" default:"4" desc:"With definitions: the most batches that are written at once. Above 1, one turn is kept for pipelines that are caught up. After 5s, a write no longer counts against other servers."`
	ReloadInterval    time.Duration `envconfig:"RELOAD_INTERVAL" default:"5s" desc:"How often definitions, their secrets and the topics that match their patterns are read again."`
	SpreadInterval    time.Duration `envconfig:"SPREAD_INTERVAL" default:"15s" desc:"How often workers look whether a pipeline should move to a less busy one. Give all workers the same value. 0 is off."`
}

// minBudget holds a few small batches.
const minBudget = 1 << 20

// Validate returns one error for each wrong setting, joined.
func (o Options) Validate() error {
	var errs []error
	if o.MemoryBudget < minBudget {
		errs = append(errs, fmt.Errorf("SLUICE_MEMORY_BUDGET is %d bytes, but must be at least 1MiB", o.MemoryBudget))
	}
	if o.ConcurrentInserts < 1 {
		errs = append(errs, fmt.Errorf("SLUICE_CONCURRENT_INSERTS is %d, but must be at least 1", o.ConcurrentInserts))
	}
	if o.ReloadInterval <= 0 {
		errs = append(errs, fmt.Errorf("SLUICE_RELOAD_INTERVAL is %s, but must be above 0", o.ReloadInterval))
	}
	if o.SpreadInterval < 0 {
		errs = append(errs, fmt.Errorf("SLUICE_SPREAD_INTERVAL is %s, but must be 0 or more", o.SpreadInterval))
	}
	return errors.Join(errs...)
}

// Share is a pipeline's claim on its process.
type Share struct {
	Priority int `envconfig:"PRIORITY" default:"1" desc:"Among the pipelines of a process, memory and inserts go by lag times priority: 1 to 1000."`
}

// Validate returns an error if the priority is out of range.
func (s Share) Validate() error {
	if s.Priority < 1 || s.Priority > 1000 {
		return fmt.Errorf("SLUICE_PRIORITY is %d, but must be from 1 to 1000", s.Priority)
	}
	return nil
}

// Pipeline is one that the process should run.
type Pipeline struct {
	// Options has Pipeline and Group filled in.
	Options handler.Options
	Share
	// Fingerprint changes when the pipeline must be restarted.
	Fingerprint string
	// Broken says why this worker cannot run the pipeline as it is now defined.
	// If an earlier definition is running, that runs on. With it, Kafka and Run
	// may be nil.
	Broken error
	// Kafka is the pipeline's cluster.
	Kafka handler.Kafka
	// Servers is the same for pipelines that write to the same ClickHouse servers.
	Servers string
	// Run opens the pipeline's connections, calls handler.Pipeline.Run, and closes them.
	Run func(ctx context.Context, seat Seat) error
}

// Seat is what the process gives one run of a pipeline.
type Seat struct {
	Budget   handler.Budget
	Observer handler.Observer
	// OnShutdown must be called if `sluice shutdown` ends the run.
	OnShutdown func()
}

// Catalog says what should run. One goroutine uses it at a time.
type Catalog interface {
	// Pipelines reads the definitions anew, in bounded time. Names are distinct.
	// Its error is a *handler.AwayError, or says what is wrong with them.
	Pipelines(ctx context.Context) ([]Pipeline, error)
}

// Monitor is told what the process does. Its methods are safe for concurrent use.
type Monitor interface {
	// Observer returns the same observer for a name, until Remove.
	Observer(pipeline string) handler.Observer
	// Failed reports a run that ended with an error.
	Failed(pipeline string)
	// Remove reports a pipeline that has stopped and is no longer defined.
	Remove(pipeline string)
	// DefinitionsBroken is called after each reading of the definitions.
	DefinitionsBroken(broken bool)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
