package cli

import (
	"bytes"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	json "github.com/goccy/go-json"

	"sluice/offsets"
)

// report writes a command's result: the value with --json, and otherwise what
// draw puts on a page.
func (s *session) report(value any, draw func(*page)) error {
	if s.json {
		data, err := json.MarshalWithOption(value, json.DisableHTMLEscape())
		if err != nil {
			return fmt.Errorf("writing the report: %w", err)
		}
		_, err = escaper{s.stdout}.Write(append(data, '\n'))
		return err
	}
	var p page
	draw(&p)
	_, err := s.stdout.Write(p.text.Bytes())
	return err
}

// page is a report for a person. It escapes all that it is given.
type page struct{ text bytes.Buffer }

// line adds one line.
func (p *page) line(format string, args ...any) {
	p.text.WriteString(escape(fmt.Sprintf(format, args...)) + "\n")
}

// block adds text that may have several lines, such as SQL.
func (p *page) block(indent, text string) {
	for line := range strings.Lines(text) {
		p.line("%s%s", indent, strings.TrimSuffix(line, "\n"))
	}
}

// table adds rows in aligned columns. The first is usually the heading.
func (p *page) table(indent string, rows [][]string) {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(w, escape(cell), "\t")
		}
		fmt.Fprintln(w)
	}
	// It writes to memory.
	_ = w.Flush()
	for line := range strings.Lines(aligned.String()) {
		p.text.WriteString(indent + strings.TrimRight(line, " \n") + "\n")
	}
}

// section adds a table after an empty line, unless it has no rows.
func (p *page) section(heading []string, rows [][]string) {
	if len(rows) > 0 {
		p.line("")
		p.table("", append([][]string{heading}, rows...))
	}
}

// ranges adds a heading with the number of offsets, and the first of the ranges.
func (p *page) ranges(heading string, ranges []offsets.Range) {
	const most = 20
	if len(ranges) == 0 {
		return
	}
	var total int64
	var rows [][]string
	for _, r := range ranges {
		total += r.Len()
		rows = append(rows, []string{r.Key.String(), r.Interval.String(), number(r.Len())})
	}
	p.line("%s: %s", heading, count(total, "offset"))
	p.table("  ", rows[:min(len(rows), most)])
	if len(rows) > most {
		p.line("  and %d more (--json lists all)", len(rows)-most)
	}
}

func number(n int64) string { return humanize.Comma(n) }

// count spells "1 row" and "2,000 rows".
func count(n int64, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return number(n) + " " + noun
}

// span spells a duration to the precision that a person reads.
func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(time.Second / 10).String()
	}
	return d.Round(time.Second).String()
}

// outcome says what became of some records.
func outcome(c offsets.Counts) string {
	return fmt.Sprintf("%s read, %s written, %s rejected, %s filtered, %s empty",
		count(c.Records, "record"), count(c.Rows, "row"), number(c.Rejected), number(c.Filtered), number(c.Empty))
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func instant(t time.Time) string { return t.UTC().Format(time.RFC3339) }
