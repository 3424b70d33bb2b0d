package contract

import (
	"context"

	"github.com/stretchr/testify/require"

	"sluice/dedup"
	"sluice/offsets"
)

// Chore is ordinary work on the target. Those on a table partition take the first.
type Chore string

// The chores.
const (
	Refill        Chore = "emptying and refilling the table"
	Swap          Chore = "exchanging the table for its copy"
	Reattach      Chore = "detaching and attaching a table partition"
	DropPartition Chore = "dropping a table partition"
	ResetWindow   Chore = "setting the window to 0 and back"
	HiddenWriter  Chore = "filling the window in a table partition that is then dropped"
	AddView       Chore = "adding a view with POPULATE"
	ChangeView    Chore = "moving a view's rows to other table partitions"
	AddColumn     Chore = "adding a column"
)

func choreFacts() []fact {
	facts := []fact{
		{"a block that is held on its way lands, however many others go by", Setup{}, func(s *scene) {
			held := s.insertOf(1, "a", s.good(0))
			held.Check = func(ctx context.Context) error {
				_, err := s.Worker().Target.Insert(ctx, s.insertOf(1, "a", s.good(0)))
				s.Flood(Window)
				return err
			}
			require.Zero(s, s.send(held).Duplicates)
			s.holds(0, 0)
		}},
		{string(AddColumn) + " keeps tokens, and raises no doubt", Setup{View: true}, func(s *scene) {
			b, logged := s.afterChore(AddColumn)
			require.Empty(s, dedup.TokenDoubt(b.Attempt.Gauges[0], s.probe().Gauges[0], logged, patience))
			ack := s.send(s.try(b, s.good(0, 1)))
			require.Equal(s, ack.Blocks, ack.Duplicates)
			s.holds(0, 1)
		}},
	}
	for _, c := range []struct {
		Chore
		// gauged says that it shows without the logs.
		gauged bool
	}{
		{Refill, true}, {Swap, true}, {ResetWindow, true}, {AddView, true}, {ChangeView, true},
		{Reattach, false}, {DropPartition, false}, {HiddenWriter, false},
	} {
		facts = append(facts, fact{string(c.Chore) + " loses a token, shows, and keeps the receipt", Setup{View: c.Chore == ChangeView}, func(s *scene) {
			b, logged := s.afterChore(c.Chore)
			then, now := b.Attempt.Gauges[0], s.probe().Gauges[0]
			require.Len(s, logged.Receipts, 1)
			require.NotEmpty(s, dedup.TokenDoubt(then, now, logged, patience))
			if c.gauged {
				require.NotEmpty(s, dedup.Doubt(then, now, patience))
			}
			before := s.rows()
			s.send(s.try(b, s.good(0, 1)))
			require.Greater(s, s.rows(), before)
		}})
	}
	return facts
}

// afterChore lands a batch of two table partitions, does a chore, and reads the logs.
func (s *scene) afterChore(chore Chore) (*offsets.Batch, dedup.Logged) {
	b := s.plan()
	s.send(s.try(b, s.good(0, 1)))
	s.Do(chore)
	s.described = nil
	s.table()
	return b, s.logged(b)
}

// rows counts those of all tables.
func (s *scene) rows() (n int) {
	for _, stored := range s.Stored() {
		n += len(stored)
	}
	return n
}
