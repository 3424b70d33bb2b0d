package cli

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/handler"
)

func FuzzNoReportOrLogObeysItsText(f *testing.F) {
	for _, seed := range []string{"plain é 漢 🙂", "\x1b]0;title\a", "a\rb\tc\nd\v\f", "\u009b2J", "\u202egnp.exe", "\xff\xc3", "\x7f", "\u2028\U000e0001"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var out bytes.Buffer
		s := newSession(Process{Stdout: &out, Stderr: &out})
		require.NoError(t, s.report(nil, func(p *page) {
			p.line("%s", text)
			p.table("", [][]string{{text, text}})
		}))
		newLogger(s.stderr, slog.LevelInfo, true).Info(text, "key", text)
		newLogger(s.stderr, slog.LevelInfo, false).Info(text, "key", text)
		s.json = true
		require.NoError(t, s.report(text, nil))

		lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
		require.Len(t, lines, 5)
		for _, line := range lines {
			require.True(t, utf8.ValidString(line), "%q", line)
			require.False(t, strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }), "%q", line)
		}
		var back string
		require.NoError(t, json.Unmarshal([]byte(lines[4]), &back))
		require.Equal(t, string([]rune(text)), back)
	})
}

// play shows a progress the offsets that are left of 10,000, one figure a second.
func play(p *progress, remaining ...int64) {
	at := time.Unix(1e9, 0)
	p.now = func() time.Time { return at }
	for _, left := range remaining {
		p.update(handler.BackfillReport{Name: "may", Span: 10_000, Remaining: left})
		at = at.Add(time.Second)
	}
}

func TestTheBarStaysBelowTheLogs(t *testing.T) {
	var out bytes.Buffer
	screen := &console{to: &out, terminal: true}
	p := newProgress(screen, nil, nil)
	// What an earlier run loaded does not count towards the rate.
	play(p, 6000, 5000)
	_, err := screen.Write([]byte("a log line\n"))
	require.NoError(t, err)
	p.end()
	const bar = "[##########..........]  50%  5,000  1,000/s  left: 5s"
	require.Equal(t, []string{"", "[########............]  40%  4,000  0/s  left: unknown", bar, "a log line\n" + bar, ""}, strings.Split(out.String(), eraseLine))
}

func TestOffATerminalProgressIsLoggedWithTheRecentRate(t *testing.T) {
	var out bytes.Buffer
	screen := &console{to: &out}
	p := newProgress(screen, newLogger(screen, slog.LevelInfo, true), nil)
	remaining := []int64{10_000}
	for second := range int64(40) {
		remaining = append(remaining, 5000-10*second)
	}
	play(p, remaining...)
	p.end()
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	require.Len(t, lines, 5)
	require.Contains(t, lines[4], "backfill=may percent=53 offsets_done=5390 offsets_left=4610 offsets_per_second=10 time_left=7m41s")
	require.NotContains(t, out.String(), "\x1b")
}
