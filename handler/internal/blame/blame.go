// Package blame finds the messages that make a server refuse a batch, in few queries.
package blame

import "errors"

// MaxQueries bounds one search. That finds some 700 messages that throw, and any
// number that break a constraint.
const MaxQueries = 5000

// ErrBound ends a search that has made MaxQueries.
var ErrBound = errors.New("the search has reached its bound")

// Test tries the messages from one index up to another. It returns the server's
// reason if that refuses any of them, or "".
type Test func(from, to int) (reason string, err error)

// Search returns the reason for each of n messages that is refused by itself. With
// an error it returns those that it has found.
//
// It goes through the messages in groups. A clean group makes the next twice as
// large, and one that is refused is halved down to its first bad message. Groups
// thus settle near the distance between bad messages, and each costs about the
// logarithm of that.
func Search(n int, test Test) (map[int]string, error) {
	s := search{test: test}
	found := map[int]string{}
	for from, size := 0, n; from < n; {
		to := min(from+size, n)
		reason, err := s.try(from, to)
		if err != nil {
			return found, err
		}
		if reason == "" {
			from, size = to, 2*size
			continue
		}
		first, reason, err := s.first(from, to, reason)
		if err != nil {
			return found, err
		}
		if reason != "" {
			found[first] = reason
		}
		from, size = first+1, max(first+1-from, size/2)
	}
	return found, nil
}

type search struct {
	test    Test
	queries int
}

func (s *search) try(from, to int) (string, error) {
	if s.queries == MaxQueries {
		return "", ErrBound
	}
	s.queries++
	return s.test(from, to)
}

// first narrows a group that was refused down to one message. Nothing is blamed by
// inference: the reason is the one that the message got alone, and may be "".
func (s *search) first(from, to int, reason string) (_ int, _ string, err error) {
	for to-from > 1 {
		middle := (from + to) / 2
		reason, err = s.try(from, middle)
		switch {
		case err != nil:
			return 0, "", err
		case reason == "":
			from = middle
		default:
			to = middle
		}
	}
	if reason == "" {
		reason, err = s.try(from, to)
	}
	return from, reason, err
}
