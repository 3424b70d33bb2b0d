package handler

import (
	"context"
	"slices"
	"time"

	"sluice/offsets"
)

// lagEvery spaces the questions about where the logs end.
const lagEvery = 5 * time.Second

// lagMeter reports how far the owned partitions are behind. It runs in the worker's loop.
type lagMeter struct {
	env
	state *offsets.State
	owned []offsets.Key

	asking *aside
	askAt  time.Time
	// ends holds the last answer, and answer the one that is being awaited.
	ends, answer map[offsets.Key]offsets.Interval
	// total is the sum over the owned partitions, in offsets.
	total int64
	// These two belong to the question that is under way.
	startGroupAt    time.Time
	startGroupAhead int64
}

// follow takes the latest state and assignment, and reports whether either is new.
func (m *lagMeter) follow(state *offsets.State, owned []offsets.Key) bool {
	if !slices.Equal(owned, m.owned) {
		m.askAt = time.Time{}
	} else if state == m.state {
		return false
	}
	m.state, m.owned = state, owned
	m.report()
	return true
}

// tick does what is due, and waits for nothing.
func (m *lagMeter) tick(ctx context.Context) {
	if m.asking != nil && m.asking.task.Wait(0) {
		// A failure leaves the last figures standing, and the consumer reports it.
		if m.asking.end() == nil {
			m.ends = m.answer
		}
		m.asking = nil
		m.report()
	}
	now, keys, state := m.Runtime.Now(), m.owned, m.state
	if m.asking == nil && len(keys) > 0 && m.lane == offsets.Live && !now.Before(m.askAt) {
		m.askAt = now.Add(lagEvery)
		m.asking = m.runAside(ctx, func(ctx context.Context) (err error) {
			m.watchStartGroup(ctx, state)
			m.answer, err = m.Kafka.Bounds(ctx, keys)
			return err
		})
	}
}

func (m *lagMeter) report() {
	lags := make([]Lag, 0, len(m.owned))
	m.total = 0
	for _, key := range m.owned {
		c, _ := m.state.Cursor(m.lane, key)
		todo := c.Todo
		if m.lane == offsets.Live {
			todo = todo.Within(offsets.Interval{End: m.ends[key].End})
		}
		lag := Lag{Key: key, Records: todo.Len()}
		if lag.Records > 0 {
			lag.Age = m.latency(c.TimestampMs)
		}
		lags, m.total = append(lags, lag), m.total+lag.Records
	}
	m.Observer.Lag(lags)
}

func (m *lagMeter) close() {
	_ = m.asking.end() // Nobody wants the answer now.
	m.Observer.Lag(nil)
}
