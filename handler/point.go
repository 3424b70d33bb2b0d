package handler

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// PointKind is a way to name a place in a topic.
type PointKind string

// The kinds of point. The zero Point is none: it was not given.
const (
	Earliest  PointKind = "earliest"
	Latest    PointKind = "latest"
	Committed PointKind = "committed"
	AtTime    PointKind = "time"
)

// Point is a place in a topic, as a person names it.
type Point struct {
	Kind PointKind
	// Text is the point as it was typed.
	Text string

	at  time.Time
	ago time.Duration
}

// ParsePoint reads one of the words, or a TIME: RFC 3339, a date, epoch seconds or
// milliseconds, or a span back from now. A time with no zone is in UTC.
func ParsePoint(text string, words ...PointKind) (Point, error) {
	text = strings.TrimSpace(text)
	if kind := PointKind(strings.ToLower(text)); kind == "" || slices.Contains(words, kind) {
		return Point{Kind: kind, Text: text}, nil
	}
	p := Point{Kind: AtTime, Text: text}
	var ok bool
	if p.at, ok = parseInstant(text); ok {
		return p, nil
	}
	if p.ago, ok = parseSpan(text); ok {
		return p, nil
	}
	forms, joint := "a TIME", " or "
	for _, word := range slices.Backward(words) {
		forms, joint = string(word)+joint+forms, ", "
	}
	return Point{}, fmt.Errorf("%q is not %s (such as 2031-05-06T07:08:09Z, 2031-05-06, 1935817689, 1935817689000, 36h or 7d)", text, forms)
}

func parseInstant(text string) (time.Time, bool) {
	// Seconds reach this size in the year 5138, and milliseconds passed it in 1973.
	const leastMillis = 100_000_000_000
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		switch {
		case n == 0 || n >= leastMillis && n < 1000*leastMillis:
			return time.UnixMilli(n).UTC(), true
		case n >= leastMillis/1000 && n < leastMillis:
			return time.Unix(n, 0).UTC(), true
		}
		// 20310506 is more likely a date than a second of 1970: it is not guessed at.
		return time.Time{}, false
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			// Nothing is older than the epoch, and the year 1 would pass for no time at all.
			return time.UnixMicro(max(t.UnixMicro(), 0)).UTC(), true
		}
	}
	return time.Time{}, false
}

// parseSpan reads what time.ParseDuration does, after an optional count of days.
func parseSpan(text string) (time.Duration, bool) {
	var span time.Duration
	if days, rest, found := strings.Cut(text, "d"); found {
		n, err := strconv.ParseUint(days, 10, 16)
		if err != nil {
			return 0, false
		}
		span, text = time.Duration(n)*24*time.Hour, "0s"+rest
	}
	d, err := time.ParseDuration(text)
	return span + d, err == nil && d >= 0 && span+d >= 0
}

// UnmarshalText reads a point of any kind.
func (p *Point) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePoint(string(text), Earliest, Latest, Committed)
	return err
}

// Fallback is the point for a partition that has no commit.
type Fallback struct{ Point }

// UnmarshalText reads a point of any kind but Committed.
func (f *Fallback) UnmarshalText(text []byte) (err error) {
	f.Point, err = ParsePoint(string(text), Earliest, Latest)
	return err
}

func (p Point) String() string { return p.Text }

// Time is the time of an AtTime point.
func (p Point) Time(now time.Time) time.Time {
	if p.at.IsZero() {
		return now.Add(-p.ago)
	}
	return p.at
}
