package offsets_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
)

func TestALongerLogOfAnEarlierEpochDoesNotBearAMarkOut(t *testing.T) {
	mark := offsets.Mark{Epoch: 1, End: 300}
	for answer, want := range map[offsets.Mark]bool{
		{Epoch: 1, End: 300}: true, {Epoch: 1, End: 299}: false, {Epoch: 0, End: 400}: false, {Epoch: -1, End: -1}: false,
	} {
		require.Equal(t, want, mark.BorneOutBy(answer), answer)
	}
}

func TestMarksKeepTheFurthestEndOfTheLatestEpochs(t *testing.T) {
	first := offsets.Marks{}.With(offsets.Mark{Epoch: 2, End: 20}, offsets.Mark{Epoch: 0, End: 5})
	second := first.With(offsets.Mark{Epoch: 0, End: 9}, offsets.Mark{Epoch: 2, End: 15}, offsets.Mark{Epoch: offsets.NoEpoch, End: 99})
	require.Equal(t, offsets.Marks{{Epoch: 0, End: 9}, {Epoch: 2, End: 20}}, second)
	require.Equal(t, offsets.Marks{{Epoch: 0, End: 5}, {Epoch: 2, End: 20}}, first, "an earlier state was changed")
	for epoch := range int32(100) {
		second = second.With(offsets.Mark{Epoch: epoch, End: 100 + int64(epoch)})
	}
	require.Len(t, second, 8)
	require.Equal(t, offsets.Mark{Epoch: 99, End: 199}, second.Last())
}

func TestAMovedCursorTakesItsEpochFromTheMarks(t *testing.T) {
	s := fresh()
	require.EqualValues(t, 100, s.Unvouched()[key(0)])
	s.Vouch(key(0), offsets.Mark{Epoch: 3, End: 60}, offsets.Mark{Epoch: 5, End: 100})
	require.NotContains(t, s.Unvouched(), key(0))
	require.EqualValues(t, 5, cursor(t, s, 0).Epoch)

	s.Partition(key(0)).Move(60, false)
	require.EqualValues(t, 3, cursor(t, s, 0).Epoch)
	s.Partition(key(0)).Move(101, false)
	require.EqualValues(t, offsets.NoEpoch, cursor(t, s, 0).Epoch)
	require.EqualValues(t, 101, s.Unvouched()[key(0)])
}

func TestABatchThatSpansACutKeepsWhatSurvived(t *testing.T) {
	s := fresh()
	require.NoError(t, s.Plan(batch(1, part(0, 100, 130)), generation))
	before := s.Clone()
	require.Equal(t, []offsets.Range{{Key: key(0), Interval: span(110, 130)}}, s.Cut(key(0), 110))
	require.Equal(t, []offsets.Range{{Key: key(0), Interval: span(100, 110)}}, s.Batch(1).Ranges())
	require.True(t, s.Batch(1).Parts[0].Trimmed)
	require.EqualValues(t, 100, cursor(t, s, 0).Next())
	require.EqualValues(t, 110, s.Unvouched()[key(0)])
	require.EqualValues(t, 130, before.Batch(1).Parts[0].End)
}

func TestATailIsTheSameHoweverItsRecordsFellIntoBatches(t *testing.T) {
	tailOf := func(values string) (tail offsets.Tail) {
		for _, value := range []byte(values) {
			tail = tail.Then(nil, []byte{value})
		}
		return tail
	}
	for _, batches := range [][]string{{"abcdef"}, {"abcde", "f"}, {"a", "bc", "", "def"}, {"ab", "cdef"}} {
		c := offsets.Cursor{Todo: offsets.Intervals{span(0, offsets.Endless)}}
		for _, values := range batches {
			p := part(0, c.Next(), c.Next()+10)
			p.Records, p.Tail = int64(len(values)), tailOf(values)
			c = c.Past(p)
		}
		require.Equal(t, tailOf("cdef"), c.Tail, batches)
		// An older build planned this part.
		require.Zero(t, c.Past(part(0, c.Next(), c.Next()+1)).Tail)
	}
	require.True(t, tailOf("cdef").Agrees(tailOf("ef")))
	require.False(t, tailOf("cdef").Agrees(tailOf("xdef")))
}
