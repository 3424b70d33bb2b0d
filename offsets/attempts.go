package offsets

import "time"

// The changes here are a person's answers to a halted batch. Each ends the halt.

// RaiseDeadline gives a batch more time for each insert.
func (s *State) RaiseDeadline(id BatchID, deadline time.Duration) {
	s.Batch(id).Deadline = deadline
	s.liftHalts(id)
}

// AskAttempt has the next worker begin a new attempt, with its own setup.
func (s *State) AskAttempt(id BatchID, send Send) {
	b := s.Batch(id)
	b.Attempt = Attempt{Number: b.Attempt.Number + 1, Send: send}
	s.liftHalts(id)
}

// Skip moves a batch's lane past it, without counting it as loaded.
func (s *State) Skip(id BatchID) {
	b := *s.Batch(id)
	for _, r := range b.Ranges() {
		s.GiveUp(b.Lane, r)
	}
}
