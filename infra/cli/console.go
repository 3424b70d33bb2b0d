package cli

import (
	"io"
	"log/slog"
	"sync"
	"time"
)

// eraseLine goes to the start of the line, and clears it.
const eraseLine = "\r\x1b[K"

// console is standard error. On a terminal it can keep one line below the logs.
type console struct {
	to       io.Writer
	terminal bool

	mu     sync.Mutex
	footer string
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := string(p)
	if c.footer != "" {
		text = eraseLine + text + c.footer
	}
	if _, err := io.WriteString(c.to, text); err != nil {
		return 0, err
	}
	return len(p), nil
}

// setFooter replaces the line below the logs. An empty one removes it.
func (c *console) setFooter(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if line != c.footer {
		// There is nowhere to report that standard error has failed.
		_, _ = io.WriteString(c.to, eraseLine+line)
		c.footer = line
	}
}

// newLogger returns a logger whose forms both escape control characters.
func newLogger(to io.Writer, level slog.Level, text bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Value.Kind() == slog.KindDuration {
			// JSON would give bare nanoseconds.
			attr.Value = slog.StringValue(attr.Value.Duration().Round(time.Microsecond).String())
		}
		return attr
	}}
	if text {
		return slog.New(slog.NewTextHandler(escaper{to}, options))
	}
	return slog.New(slog.NewJSONHandler(escaper{to}, options))
}
