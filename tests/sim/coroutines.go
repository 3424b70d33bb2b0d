package sim

import "iter"

// coroutine runs one task after another. Growing a new stack for each would take a fifth of a run's time.
type coroutine struct {
	// resume runs the body until it yields or ends.
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	// body is nil once it has ended.
	body func()
}

// coroutines holds those that have no task.
type coroutines []*coroutine

// killed unwinds the stack of a task whose process is dead.
type killed struct{}

// take returns a coroutine that begins the body when it is first resumed.
func (idle *coroutines) take(body func()) *coroutine {
	last := len(*idle) - 1
	if last >= 0 {
		c := (*idle)[last]
		*idle, c.body = (*idle)[:last], body
		return c
	}
	c := &coroutine{body: body}
	c.resume, c.stop = iter.Pull(func(yield func(struct{}) bool) {
		c.yield = yield
		for more := true; more; more = yield(struct{}{}) {
			c.runBody()
			*idle = append(*idle, c)
		}
	})
	return c
}

func (c *coroutine) runBody() {
	defer func() {
		c.body = nil
		r := recover()
		if r != nil && r != (killed{}) {
			panic(r)
		}
	}()
	c.body()
}

func (idle *coroutines) close() {
	for _, c := range *idle {
		c.stop()
	}
	*idle = nil
}
