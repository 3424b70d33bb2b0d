package contract

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler"
)

// write is one of the fenced writes. It reports whether its row was stored.
type write func(s *scene, f handler.Fence) (stored func() bool, err error)

func writeRow(s *scene, f handler.Fence) (func() bool, error) {
	insert := s.insertOf(f.Batch, "a", s.good(0))
	insert.Fence = f
	_, err := s.Target.Insert(s.ctx, insert)
	return func() bool { return len(s.Stored()[0]) > 0 }, err
}

func writeLetter(s *scene, f handler.Fence) (func() bool, error) {
	err := s.Letters.Write(s.ctx, f, []handler.Letter{letter(0, coerce.Malformed)})
	return func() bool { return len(s.letters(0, 1, 0)) > 0 }, err
}

func fenceFacts() []fact {
	facts := []fact{
		{"an ALTER changes the version, and stops an insert before its check", Setup{}, func(s *scene) {
			insert := s.insertOf(1, "a", s.good(0))
			require.Equal(s, s.table().Version, s.probe().Version)
			s.Retype()
			insert.Check = func(context.Context) error { return errors.New("the check ran") }
			_, err := s.Target.Insert(s.ctx, insert)
			require.ErrorIs(s, err, handler.ErrTableChanged)
			s.holds()
			before := s.table().Version
			s.described = nil
			require.NotEqual(s, before, s.probe().Version)
			require.Equal(s, s.table().Version, s.probe().Version)
		}},
	}
	for _, way := range []struct {
		name  string
		setup Setup
		write write
	}{
		{"an insert", Setup{}, writeRow},
		{"an insert with a transform", Setup{Transform: true}, writeRow},
		{"a write of dead letters", Setup{}, writeLetter},
	} {
		facts = append(facts,
			fact{way.name + " is open, and empty, during its check", way.setup, func(s *scene) { openDuringCheck(s, way.write) }},
			fact{way.name + " sends nothing when its check fails", way.setup, func(s *scene) { failedCheck(s, way.write) }},
			fact{way.name + " by a frozen worker is ended by the server", way.setup, func(s *scene) { frozen(s, way.write) }},
		)
	}
	return facts
}

func openDuringCheck(s *scene, w write) {
	other := s.Worker().Target
	f := fence(math.MaxUint64)
	f.Attempt = 3
	var seen [][]handler.Try
	var early int
	f.Check = func(ctx context.Context) error {
		tries, err := other.Running(ctx)
		seen, early = append(seen, tries), len(s.Stored()[0])
		return err
	}
	stored, err := w(s, f)
	require.NoError(s, err)
	require.Equal(s, [][]handler.Try{{f.Try}}, seen)
	require.Zero(s, early)
	require.True(s, stored())
	s.await("the insert to be over", func() bool { return len(s.running()) == 0 })
}

func failedCheck(s *scene, w write) {
	// A check reads the state, so it may well fail in this way.
	cause := &handler.AwayError{Service: "clickhouse", Err: errors.New("the state cannot be read")}
	f := fence(1)
	f.Check = func(context.Context) error { return cause }
	stored, err := w(s, f)
	require.Same(s, cause, err)
	s.await("the insert to be over", func() bool { return len(s.running()) == 0 })
	require.False(s, stored())
}

// frozen has a worker pass its check, and wake only when others have seen its insert end.
func frozen(s *scene, w write) {
	other := s.Worker().Target
	f := fence(1)
	f.Deadline = 2 * time.Second
	f.Check = func(ctx context.Context) error {
		for waited := time.Duration(0); waited < patience; waited += f.Deadline / 4 {
			s.Sleep(f.Deadline / 4)
			if tries, err := other.Running(ctx); err != nil || len(tries) == 0 {
				return err
			}
		}
		return errors.New("the server never ended the insert")
	}
	stored, err := w(s, f)
	var refused *handler.RefusedError
	require.True(s, is[*handler.AwayError](err) || errors.As(err, &refused) && refused.Heavy, "got %v", err)
	require.False(s, stored())
}
