package csv

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"sluice/coerce"
	"sluice/coerce/internal/value"
)

// MaxFields bounds the fields of one line.
const MaxFields = 1 << 16

// cell is one field of a line.
type cell struct {
	text         []byte
	quoted, null bool
}

func (c cell) isSet() bool { return c.quoted || len(c.text) > 0 }

// scanner cuts text into lines and cells.
type scanner struct {
	*dialect
	text []byte
	at   int
	// start is where the current line began.
	start int
	// cells are the current line's. Those that had escapes lie in room.
	cells []cell
	room  []byte
}

func (s *scanner) reset(text []byte) {
	if len(s.rowDelimiter) > 0 && !bytes.HasSuffix(text, s.rowDelimiter) {
		text = bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("\n")), []byte("\r"))
	}
	s.text, s.at = text, 0
}

// next reads the next line that is not blank into cells.
func (s *scanner) next() (found bool, err error) {
	for n := s.rowEnd(); n > 0; n = s.rowEnd() {
		s.at += n
	}
	if s.at == len(s.text) {
		return false, nil
	}
	s.start, s.cells, s.room = s.at, s.cells[:0], s.room[:0]
	for len(s.cells) < MaxFields {
		if err := s.cell(); err != nil {
			return false, err
		}
		if s.at == len(s.text) || s.rowEnd() > 0 {
			return true, nil
		}
		s.at += len(s.delimiter)
	}
	return false, coerce.Rejectf(coerce.OverLimit, "line %d has more than %d fields", s.line(), MaxFields)
}

// rowEnd is the length of the row delimiter that is next, or 0. CRLF counts as two
// of them around a blank line.
func (s *scanner) rowEnd() int {
	switch rest := s.text[s.at:]; {
	case len(rest) == 0:
	case len(s.rowDelimiter) == 0:
		if rest[0] == '\n' || rest[0] == '\r' {
			return 1
		}
	case bytes.HasPrefix(rest, s.rowDelimiter):
		return len(s.rowDelimiter)
	}
	return 0
}

func (s *scanner) atCellEnd() bool {
	return s.at == len(s.text) || bytes.HasPrefix(s.text[s.at:], s.delimiter) || s.rowEnd() > 0
}

func (s *scanner) skipSpaces() {
	for s.at < len(s.text) && s.text[s.at] == ' ' && !s.atCellEnd() {
		s.at++
	}
}

func (s *scanner) cell() error {
	from := s.at
	if s.skipSpaces(); s.quote != 0 && s.at < len(s.text) && s.text[s.at] == s.quote {
		return s.quotedCell()
	}
	escaped := false
	for text, stops := s.text, &s.stops; ; s.at++ {
		at := s.at
		for at < len(text) && !stops[text[at]] {
			at++
		}
		if s.at = at; s.atCellEnd() {
			return s.plainCell(text[from:at], escaped)
		}
		if s.backslash && text[at] == '\\' {
			escaped, s.at = true, min(at+1, len(text)-1)
		}
	}
}

func (s *scanner) plainCell(text []byte, escaped bool) (err error) {
	if s.trim {
		text = bytes.Trim(text, " \t")
	}
	null := slices.Contains(s.nulls, value.View(text))
	switch {
	case null:
	case s.doubtQuotes && len(text) > 1 && text[0] == '"' && text[len(text)-1] == '"':
		return s.fieldError(`is in double quotes; set SLUICE_CSV_QUOTE to " if they only enclose it, or to none if they are part of it`)
	case escaped && !isLiteral(text):
		text, err = s.unescape(text, 0)
	}
	s.cells = append(s.cells, cell{text: text, null: null})
	return err
}

func (s *scanner) quotedCell() (err error) {
	from, escaped := s.at+1, false
	at := from
	for ; ; at++ {
		if at >= len(s.text) {
			return s.fieldError("opens a quote that is never closed")
		}
		c := s.text[at]
		if c == '\\' && s.backslash || c == s.quote && at+1 < len(s.text) && s.text[at+1] == s.quote {
			escaped = true
			at++
		} else if c == s.quote {
			break
		}
	}
	text := s.text[from:at]
	s.at = at + 1
	if s.skipSpaces(); !s.atCellEnd() {
		return s.fieldError("goes on after its closing quote; check SLUICE_CSV_DELIMITER, and SLUICE_CSV_ESCAPE if quotes are escaped with a backslash")
	}
	if escaped {
		text, err = s.unescape(text, s.quote)
	}
	s.cells = append(s.cells, cell{text: text, quoted: true})
	return err
}

// unescape undoes backslashes, and the doubling of quote unless that is 0.
func (s *scanner) unescape(text []byte, quote byte) ([]byte, error) {
	from := len(s.room)
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '\\' && s.backslash:
			var n int
			if c, n = s.escape(text[i+1:]); n == 0 {
				return nil, s.fieldError("has a backslash that starts no escape; if backslashes are part of the text, set SLUICE_CSV_ESCAPE to none")
			}
			i += n
		case c == quote && quote != 0:
			i++
		}
		s.room = append(s.room, c)
	}
	return s.room[from:], nil
}

// escape reads what follows a backslash, and says how many bytes that took.
func (s *scanner) escape(rest []byte) (c byte, n int) {
	const letters, meanings = "tnr0bfav'\"", "\t\n\r\x00\b\f\a\v'\""
	if len(rest) == 0 {
		return 0, 0
	}
	if i := strings.IndexByte(letters, rest[0]); i >= 0 {
		return meanings[i], 1
	}
	if s.stops[rest[0]] || rest[0] == s.quote {
		return rest[0], 1
	}
	var code [1]byte
	if rest[0] == 'x' && len(rest) > 2 {
		if _, err := hex.Decode(code[:], rest[1:3]); err == nil {
			return code[0], 3
		}
	}
	return 0, 0
}

// isLiteral says that text is an array, a tuple or a map as ClickHouse spells it.
// Its TSV does not escape the strings in those a second time, so they must reach
// the column as they are. In its text fields, every single quote is escaped.
func isLiteral(text []byte) bool {
	kind := strings.IndexByte("[({", text[0])
	if kind < 0 || text[len(text)-1] != "])}"[kind] {
		return false
	}
	inString := false
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && inString:
			i++
		case c == '\\', c == '\'' && !inString && strings.IndexByte("[({,:", text[i-1]) < 0:
			return false
		case c == '\'':
			inString = !inString
		}
	}
	return !inString
}

// line is the number of the current line, as an editor would show it.
func (s *scanner) line() int {
	before := s.text[:s.start]
	if len(s.rowDelimiter) > 0 {
		return 1 + bytes.Count(before, s.rowDelimiter)
	}
	return 1 + max(bytes.Count(before, []byte("\n")), bytes.Count(before, []byte("\r")))
}

func (s *scanner) lineError(format string, args ...any) error {
	return coerce.Rejectf(coerce.Malformed, "line %d %s", s.line(), fmt.Sprintf(format, args...))
}

func (s *scanner) fieldError(problem string) error {
	return coerce.Rejectf(coerce.Malformed, "field %d of line %d %s", len(s.cells)+1, s.line(), problem)
}
