// Package csv is the CSV and TSV formats.
//
// A message is one line or many. Where its text can be read in two ways, and no
// setting says which is meant, it is rejected with the name of that setting.
package csv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/coerce"
)

// Format is CSV or TSV with its settings.
type Format struct {
	dialect   *dialect
	charset   charset
	columns   []string
	mode      HeaderMode
	emptyRows EmptyRowMode
	shortRows bool
}

// New returns the CSV format.
func New(options Options) (*Format, error) { return newFormat(options, false) }

// NewTSV returns the TSV format, which differs from CSV in its defaults alone.
func NewTSV(options Options) (*Format, error) { return newFormat(options, true) }

func newFormat(o Options, tsv bool) (*Format, error) {
	dialect, dialectErr := o.dialect(tsv)
	charset, charsetErr := findCharset(o.Encoding)
	if err := errors.Join(dialectErr, charsetErr, o.checkColumns()); err != nil {
		return nil, err
	}
	return &Format{
		dialect: dialect, charset: charset, columns: o.Columns,
		mode: cmp.Or(o.Header, HeaderAuto), emptyRows: cmp.Or(o.EmptyRows, EmptyReject), shortRows: o.ShortRows,
	}, nil
}

// Fingerprint implements coerce.Format.
func (f *Format) Fingerprint() string {
	d := f.dialect
	return fmt.Sprintf("csv columns=%q header=%s delimiter=%q rows=%q quote=%q doubt=%t backslash=%t null=%q trim=%t short=%t empty=%s encoding=%s",
		f.columns, f.mode, d.delimiter, d.rowDelimiter, d.quote, d.doubtQuotes, d.backslash, d.nulls, d.trim, f.shortRows, f.emptyRows, f.charset.name)
}

// NewDecoder implements coerce.Format.
func (f *Format) NewDecoder(fields []string) coerce.Decoder {
	d := &decoder{format: f, mode: f.mode, scanner: scanner{dialect: f.dialect}, fields: fields, known: map[string]bool{}}
	if len(f.columns) > 0 {
		d.fields = f.columns
	}
	for _, name := range slices.Concat(fields, f.columns) {
		if named(name) {
			d.known[strings.ToLower(name)], d.longest = true, max(d.longest, len(name))
		}
	}
	return d
}

type decoder struct {
	scanner
	format *Format
	mode   HeaderMode
	// fields names the cells of a message that has no header.
	fields []string
	// known holds, in lower case, the names by which a header is recognized.
	known   map[string]bool
	longest int
	header  header

	lower, converted []byte
}

// Decode lets a header hold for its own message only, so that a replay agrees with the first try.
func (d *decoder) Decode(record *coerce.Record, w *coerce.Writer) error {
	if err := d.open(record.Value); err != nil {
		return err
	}
	if found, err := d.next(); !found {
		return err
	}
	headed, err := d.isHeader()
	if err != nil {
		return err
	}
	if !headed {
		return d.rows(d.fields, nil, w)
	}
	if err := d.readHeader(); err != nil {
		return err
	}
	switch found, err := d.next(); {
	case err != nil:
		return err
	case !found:
		return d.checkLoneHeader()
	case d.mode == HeaderSkip:
		return d.rows(d.fields, d.header.line, w)
	}
	return d.rows(d.header.names, d.header.line, w)
}

func (d *decoder) open(message []byte) error {
	text, err := d.format.charset.decode(message, &d.converted)
	if err != nil {
		return err
	}
	if d.format.charset.name != binaryName && !d.stops[0] && bytes.IndexByte(text, 0) >= 0 {
		return coerce.Rejectf(coerce.Malformed, "the message holds a zero byte; set SLUICE_CSV_ENCODING to utf-16le or utf-16be if it is that, or else to binary")
	}
	d.reset(text)
	return nil
}

// rows writes the current line and all after it. Files that were joined repeat
// their header, which is never a row.
func (d *decoder) rows(names []string, header []byte, w *coerce.Writer) error {
	if names == nil {
		names = numbered(len(d.cells))
	}
	for {
		if header == nil || !bytes.Equal(bytes.TrimPrefix(d.text[d.start:d.at], []byte(utf8Mark)), header) {
			if err := d.row(names, w); err != nil {
				return err
			}
		}
		if found, err := d.next(); !found {
			return err
		}
	}
}

func (d *decoder) row(names []string, w *coerce.Writer) error {
	if only := d.cells[0]; len(d.cells) == 1 && len(names) > 1 && !only.quoted && len(bytes.TrimSpace(only.text)) == 0 {
		return nil // A line of spaces is blank, unless it can be a whole row.
	}
	if !slices.ContainsFunc(d.cells, cell.isSet) {
		switch d.format.emptyRows {
		case EmptyReject:
			return d.lineError("has only empty fields; set SLUICE_CSV_EMPTY_ROWS to skip or keep")
		case EmptySkip:
			return nil
		case EmptyKeep:
		}
	}
	if err := d.checkWidth(len(names)); err != nil {
		return err
	}
	w.BeginRow()
	for i := range d.cells {
		if !named(names[i]) {
			if names[i] == "" && d.cells[i].isSet() {
				w.Unknown(1)
			}
			continue
		}
		if w.Key(names[i]); d.cells[i].null {
			w.Null()
		} else {
			w.Cell(d.cells[i].text)
		}
	}
	return w.EndRow()
}

func (d *decoder) checkWidth(want int) error {
	got := len(d.cells)
	if got == want {
		return nil
	}
	if other, found := d.otherDelimiter(want); found {
		return d.lineError("would have its %d fields if they were cut at %q; if that is the delimiter, set SLUICE_CSV_DELIMITER", want, other)
	}
	switch {
	case got > want:
		return d.lineError("has %d fields, not %d; check SLUICE_CSV_COLUMNS, and that a field with a delimiter in it is quoted", got, want)
	case !d.format.shortRows:
		return d.lineError("has only %d of its %d fields; check SLUICE_CSV_COLUMNS and SLUICE_CSV_DELIMITER, or set SLUICE_CSV_SHORT_ROWS", got, want)
	}
	return nil
}

func (d *decoder) otherDelimiter(want int) (other string, found bool) {
	for _, other := range []string{",", ";", "\t", "|"} {
		if want > 1 && other != string(d.delimiter) && !d.cells[0].quoted && bytes.Count(d.text[d.start:d.at], []byte(other)) == want-1 {
			return other, true
		}
	}
	return "", false
}
