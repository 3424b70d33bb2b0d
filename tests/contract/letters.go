package contract

import (
	"errors"
	"math"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

func letterFacts() []fact {
	return []fact{
		{"a letter gives back its record exactly", Setup{}, func(s *scene) {
			none, empty, full := letter(1, coerce.Malformed), letter(2, coerce.NoMatch), letter(3, coerce.BadValue)
			none.Record.Value = nil
			empty.Record.Key, empty.Record.Value, empty.Record.TimestampMs = []byte{}, []byte{}, 0
			full.Batch, full.Column, full.Reason = math.MaxUint64, "a`b", "it's \\ \x00 é"
			full.Record.Key, full.Record.Value = []byte("\xff\x00"), []byte("\xef\xbb\xbf{\r\n")
			full.Record.TimestampMs, full.Record.TimestampType = math.MaxInt64, coerce.LogAppendTime
			full.Record.Headers = []coerce.Header{{Key: []byte("h"), Value: []byte("\xfe")}, {Key: []byte("h")}, {Key: []byte("e"), Value: []byte{}}}
			s.write(full, none, empty)
			require.Equal(s, []handler.Letter{none, empty, full}, s.letters(0, 4, 0))
		}},
		{"a later letter replaces an earlier one, also one that is loaded", Setup{}, func(s *scene) {
			first, second, loaded := letter(0, coerce.Malformed), letter(0, coerce.Refused), letter(0, coerce.BadValue)
			loaded.LoadedBy = 9
			s.write(first)
			s.write(second)
			require.Equal(s, []handler.Letter{second}, s.letters(0, 1, 0))
			s.write(first)
			require.Equal(s, []handler.Letter{first}, s.letters(0, 1, 0), "a block that equals an earlier one is no duplicate")
			s.write(loaded)
			require.Equal(s, []handler.Letter{loaded}, s.letters(0, 1, 0))
			s.write(second)
			require.Equal(s, []handler.Letter{second}, s.letters(0, 1, 0))
		}},
		{"letters are read by partition, incarnation and range", Setup{}, func(s *scene) {
			elsewhere, reborn := letter(1, coerce.Malformed), letter(1, coerce.NoMatch)
			elsewhere.Record.Partition, reborn.Incarnation = 1, 1
			s.write(elsewhere, reborn, letter(0, coerce.BadValue), letter(2, coerce.BadValue), letter(3, coerce.BadValue))
			s.write(letter(1, coerce.BadValue))
			require.Equal(s, []handler.Letter{letter(1, coerce.BadValue), letter(2, coerce.BadValue)}, s.letters(1, 3, 0))
			require.Equal(s, []handler.Letter{reborn}, s.letters(0, offsets.Endless, 1))
		}},
		{"a read of letters stops at the caller's error", Setup{}, func(s *scene) {
			s.write(letter(0, coerce.BadValue), letter(1, coerce.BadValue))
			cause, calls := &handler.AwayError{Service: "kafka", Err: errors.New("enough")}, 0
			err := s.Letters.Read(s.ctx, lettersIn(0, 2), 0, func(handler.Letter) error {
				calls++
				return cause
			})
			require.Same(s, cause, err)
			require.Equal(s, 1, calls)
			require.Len(s, s.letters(0, 2, 0), 2)
		}},
	}
}

func letter(offset int64, cause coerce.Cause) handler.Letter {
	record := coerce.Record{Topic: "orders", Offset: offset, TimestampMs: -1, Value: []byte("{")}
	return handler.Letter{Reject: coerce.Reject{Record: record, Cause: cause}, Batch: 1, Time: time.UnixMilli(1_900_000_000_123).UTC()}
}

func lettersIn(start, end int64) offsets.Range {
	return offsets.Range{Key: offsets.Key{Topic: "orders"}, Interval: offsets.Interval{Start: start, End: end}}
}

func (s *scene) write(letters ...handler.Letter) {
	require.NoError(s, s.Letters.Write(s.ctx, fence(1), letters))
}

func (s *scene) letters(start, end int64, incarnation uint32) []handler.Letter {
	var letters []handler.Letter
	require.NoError(s, s.Letters.Read(s.ctx, lettersIn(start, end), incarnation, func(l handler.Letter) error {
		letters = append(letters, l)
		return nil
	}))
	return letters
}
