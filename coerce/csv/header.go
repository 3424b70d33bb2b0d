package csv

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"sluice/coerce"
	"sluice/coerce/internal/value"
)

// header is the line of names that was read last. Messages mostly repeat it.
type header struct {
	line  []byte
	names []string
}

// isHeader says whether the current line, a message's first, holds no values.
func (d *decoder) isHeader() (bool, error) {
	switch {
	case d.mode != HeaderAuto:
		return d.mode != HeaderNone, nil
	case d.fields == nil:
		return d.guessHeader(), nil
	case d.countKnown(d.cells[:min(len(d.cells), 3)]) == 0:
		return false, nil
	}
	// An index column, or a delimiter at the end of each line, has no name.
	nameless := 0
	for _, c := range d.cells {
		if len(c.text) == 0 {
			nameless++
		}
	}
	switch known := d.countKnown(d.cells); {
	case known+nameless == len(d.cells) && known > max(nameless, 1):
		return true, nil
	case 2*known > len(d.cells):
		return false, d.lineError("may be a header, since it names columns; set SLUICE_CSV_HEADER to true or false")
	}
	return false, nil
}

// countKnown counts the cells that name a field, in any letter case.
func (d *decoder) countKnown(cells []cell) (n int) {
	for _, c := range cells {
		text := bytes.TrimSpace(c.text)
		if len(text) > d.longest {
			continue
		}
		d.lower = d.lower[:0]
		for _, r := range value.View(text) {
			d.lower = utf8.AppendRune(d.lower, unicode.ToLower(r))
		}
		if d.known[string(d.lower)] {
			n++
		}
	}
	return n
}

// guessHeader serves a proposal, where no names are known: words above a line that
// holds a number are a header.
func (d *decoder) guessHeader() bool {
	startsWith := func(c cell, is func(rune) bool) bool {
		r, _ := utf8.DecodeRune(bytes.TrimLeft(c.text, " _-"))
		return is(r)
	}
	if slices.ContainsFunc(d.cells, func(c cell) bool { return !startsWith(c, unicode.IsLetter) }) {
		return false
	}
	ahead := scanner{dialect: d.dialect, text: d.text, at: d.at}
	found, _ := ahead.next() // A line that does not parse fails again in its turn.
	return found && slices.ContainsFunc(ahead.cells, func(c cell) bool { return startsWith(c, unicode.IsDigit) })
}

// readHeader takes the current line as the header.
func (d *decoder) readHeader() error {
	line := d.text[d.start:d.at]
	if bytes.Equal(line, d.header.line) {
		return nil
	}
	names := make([]string, len(d.cells))
	for i, c := range d.cells {
		names[i] = string(bytes.TrimSpace(c.text))
	}
	if name, found := repeated(names); found && d.mode != HeaderSkip {
		return d.lineError("is a header that names %s twice", value.Quote(name))
	}
	d.header = header{bytes.Clone(line), names}
	return nil
}

// checkLoneHeader judges a message that has a header and no rows.
func (d *decoder) checkLoneHeader() error {
	switch {
	case d.fields == nil:
	case !slices.ContainsFunc(d.header.names, func(name string) bool { return d.known[strings.ToLower(name)] }):
		return coerce.Rejectf(coerce.NoMatch, "the message's only line was taken for a header, but names no column; check SLUICE_CSV_HEADER")
	case d.mode == HeaderAuto && !slices.EqualFunc(d.header.names, d.fields, func(name, field string) bool { return !named(field) || strings.EqualFold(name, field) }):
		// It heads a file that was sent line by line, whose other lines cannot see it.
		return coerce.Rejectf(coerce.Malformed, "the message is only a header, and its order is not the one in which other messages are read; "+
			"set SLUICE_CSV_COLUMNS to %s", value.Quote(strings.Join(d.header.names, ",")))
	}
	return nil
}

// numbered returns the names c1 to cN, for fields that have no others.
func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = "c" + strconv.Itoa(i+1)
	}
	return names
}
