package sim

import "time"

// event is a task's wake-up or, without a task, something that a server does.
type event struct {
	at   time.Duration
	task *task
	// nap tells which of the task's sleeps this ends.
	nap uint64
	do  func()
}

// eventQueue holds events with the next one last. It is short, and most new events come soon, so keeping it sorted
// costs less than a heap would.
type eventQueue []event

func (q *eventQueue) push(e event) {
	events := append(*q, e)
	i := len(events) - 1
	for ; i > 0 && events[i-1].at <= e.at; i-- {
		events[i] = events[i-1]
	}
	events[i], *q = e, events
}

// pop takes the next event, unless that comes after the limit.
func (q *eventQueue) pop(limit time.Duration) (event, bool) {
	last := len(*q) - 1
	if last < 0 || (*q)[last].at > limit {
		return event{}, false
	}
	e := (*q)[last]
	*q = (*q)[:last]
	return e, true
}
