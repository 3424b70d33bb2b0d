package handler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
)

func TestParsePoint(t *testing.T) {
	now := time.Date(2031, 5, 10, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"2031-05-06T07:08:09Z":        "2031-05-06T07:08:09Z",
		"2031-05-06t09:08:09.5+02:00": "2031-05-06T07:08:09.5Z",
		"2031-05-06 07:08:09":         "2031-05-06T07:08:09Z",
		"2031-05-06T07:08":            "2031-05-06T07:08:00Z",
		" 2031-05-06\n":               "2031-05-06T00:00:00Z",
		"1935817689":                  "2031-05-06T07:08:09Z",
		"1935817689123":               "2031-05-06T07:08:09.123Z",
		"0":                           "1970-01-01T00:00:00Z",
		"0001-01-01":                  "1970-01-01T00:00:00Z",
		"9999-12-31":                  "9999-12-31T00:00:00Z",
		"36h":                         "2031-05-08T12:00:00Z",
		"7d":                          "2031-05-03T00:00:00Z",
		"1d12h":                       "2031-05-08T12:00:00Z",
	} {
		p, err := handler.ParsePoint(text)
		require.NoError(t, err, text)
		require.Equal(t, handler.AtTime, p.Kind, text)
		require.Equal(t, want, p.Time(now).UTC().Format(time.RFC3339Nano), text)
	}
	for text, want := range map[string]handler.PointKind{"": "", "Earliest": handler.Earliest, "latest": handler.Latest, "committed": handler.Committed} {
		var p handler.Point
		require.NoError(t, p.UnmarshalText([]byte(text)))
		require.Equal(t, want, p.Kind)
	}
	for _, text := range []string{"yesterday", "earliest", "20310506", "-36h", "2031-02-30", "03/04/2031", "1935817689123456", "1d-2h", "d"} {
		_, err := handler.ParsePoint(text)
		require.ErrorContains(t, err, "is not a TIME", text)
	}
}
