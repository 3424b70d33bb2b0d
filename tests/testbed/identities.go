package testbed

import (
	"cmp"
	"fmt"
	"slices"
)

// Difference is how the identities that were found differ from those that were wanted.
type Difference[ID cmp.Ordered] struct {
	Lost, Duplicated, Unexpected []ID
}

// Compare matches identities one by one, in any order, so that a loss and a duplicate cannot cancel out. An
// identity that is wanted twice must be found twice.
func Compare[ID cmp.Ordered](want, got []ID) Difference[ID] {
	want, got = slices.Clone(want), slices.Clone(got)
	slices.Sort(want)
	slices.Sort(got)
	var d Difference[ID]
	next := 0
	for _, id := range got {
		for ; next < len(want) && want[next] < id; next++ {
			d.Lost = append(d.Lost, want[next])
		}
		switch {
		case next < len(want) && want[next] == id:
			next++
		case next > 0 && want[next-1] == id:
			d.Duplicated = append(d.Duplicated, id)
		default:
			d.Unexpected = append(d.Unexpected, id)
		}
	}
	d.Lost = append(d.Lost, want[next:]...)
	return d
}

// None reports whether the two sides were the same.
func (d Difference[ID]) None() bool { return len(d.Lost)+len(d.Duplicated)+len(d.Unexpected) == 0 }

func (d Difference[ID]) String() string {
	some := func(ids []ID, what string) string {
		if len(ids) == 0 {
			return "0 " + what
		}
		return fmt.Sprintf("%d %s, from %v", len(ids), what, ids[:min(len(ids), 10)])
	}
	return some(d.Lost, "lost") + "; " + some(d.Duplicated, "duplicated") + "; " + some(d.Unexpected, "unexpected")
}

// RequireSame fails the test unless got holds exactly the identities in want. Where names the place that was read.
func RequireSame[ID cmp.Ordered](t TB, where string, want, got []ID) {
	t.Helper()
	if d := Compare(want, got); !d.None() {
		t.Fatalf("%s: wanted %d rows and found %d: %s", where, len(want), len(got), d)
	}
}

// Sequence returns the identities from first up to, but without, end.
func Sequence(first, end int64) []int64 {
	ids := make([]int64, 0, end-first)
	for id := first; id < end; id++ {
		ids = append(ids, id)
	}
	return ids
}
