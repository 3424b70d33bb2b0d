package cli

import (
	"bufio"
	"context"
	"fmt"
	"reflect"
	"strings"

	"sluice/handler"
)

// confirm returns what shows a change and asks for it, unless --yes was given.
func (s *session) confirm(ctx context.Context) handler.Confirm {
	return func(change handler.Change) error {
		if s.yes {
			return nil
		}
		if !s.interactive {
			if err := s.reportChange(change, false); err != nil {
				return err
			}
			return usageError("this needs a yes, and there is no terminal to ask on. Nothing was changed. To go ahead, add --yes")
		}
		var p page
		drawChange(&p, change, true)
		s.asked = change
		fmt.Fprintf(s.stderr, "%sGo ahead? [y/N] ", p.text.String())
		return s.awaitYes(ctx)
	}
}

func (s *session) awaitYes(ctx context.Context) error {
	answers := make(chan string, 1)
	// A read of the terminal cannot be cancelled: after a signal, it ends with the process.
	go func() {
		answer, _ := bufio.NewReader(s.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		fmt.Fprintln(s.stderr)
	}
	return handler.ErrDeclined
}

// reportChange writes a change that was made, or that was only proposed.
func (s *session) reportChange(change handler.Change, done bool) error {
	report := struct {
		handler.Change
		Done bool `json:"done"`
	}{change, done}
	return s.report(report, func(p *page) {
		// A change that is still on the screen is shown again only if workers have moved it.
		if !s.live || !reflect.DeepEqual(change, s.asked) {
			drawChange(p, change, !done && !s.yes)
		}
		if done {
			p.line("Done.")
		}
	})
}

func drawChange(p *page, change handler.Change, asking bool) {
	if asking {
		p.line("If you go ahead:")
	}
	p.block("", change.Summary)
	p.ranges("Skipped", change.Skipped)
	p.ranges("Loaded again", change.Repeated)
}
