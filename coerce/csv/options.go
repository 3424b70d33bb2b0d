package csv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// HeaderMode says what the first line of a message is.
type HeaderMode string

// The modes.
const (
	HeaderAuto  HeaderMode = "auto"
	HeaderNames HeaderMode = "true"
	HeaderNone  HeaderMode = "false"
	HeaderSkip  HeaderMode = "skip"
)

// EmptyRowMode says what a line of delimiters alone is.
type EmptyRowMode string

// The modes.
const (
	EmptyReject EmptyRowMode = "reject"
	EmptySkip   EmptyRowMode = "skip"
	EmptyKeep   EmptyRowMode = "keep"
)

// Options are the settings of CSV and TSV. The zero value is the defaults.
type Options struct {
	Columns      []string     `envconfig:"CSV_COLUMNS" desc:"For CSV and TSV: the names of a line's fields, in order and comma-separated, with - for a field to leave out. By default they are the table's columns."`
	Header       HeaderMode   `envconfig:"CSV_HEADER" default:"auto" oneof:"auto,true,false,skip" desc:"Whether each message starts with a line of names: true, false, skip to ignore that line, or auto to take it as one when all of its fields name columns."`
	Delimiter    string       `envconfig:"CSV_DELIMITER" verbatim:"true" desc:"What separates fields: any text, in which \\t and \\xNN are escapes. By default it is a comma for CSV and a tab for TSV."`
	RowDelimiter string       `envconfig:"CSV_ROW_DELIMITER" verbatim:"true" desc:"What separates rows, spelled as CSV_DELIMITER is. By default it is LF, CRLF or CR."`
	Quote        string       `envconfig:"CSV_QUOTE" desc:"The character around a field that holds delimiters, or none. By default it is the double quote for CSV. TSV rejects a field in double quotes until this is set."`
	Escape       string       `envconfig:"CSV_ESCAPE" default:"auto" oneof:"auto,backslash,none" desc:"Whether a backslash starts an escape such as \\n. With auto it does in TSV, and does not in CSV."`
	Null         []string     `envconfig:"CSV_NULL" default:"\\N" desc:"The unquoted fields that mean NULL, comma-separated. The word empty stands for an empty field, and none for no marker at all."`
	Trim         bool         `envconfig:"CSV_TRIM" default:"false" desc:"Drop the spaces and tabs around an unquoted field."`
	ShortRows    bool         `envconfig:"CSV_SHORT_ROWS" default:"false" desc:"Accept a line that lacks its last fields, which are then missing. Without it, such a line rejects its message."`
	EmptyRows    EmptyRowMode `envconfig:"CSV_EMPTY_ROWS" default:"reject" oneof:"reject,skip,keep" desc:"What a line of delimiters alone does. A spreadsheet writes one for a blank row, and a database for a row of NULLs."`
	Encoding     string       `envconfig:"CSV_ENCODING" default:"utf-8" desc:"The character set of a message that has no byte-order mark, such as windows-1252, shift_jis or utf-16le; or binary to take any bytes as they are."`
}

const (
	none     = "none"
	leftOut  = "-"
	lineEnds = "\r\n"
)

// dialect is how a message is cut into fields.
type dialect struct {
	delimiter []byte
	// rowDelimiter is empty for LF, CRLF or CR.
	rowDelimiter []byte
	// quote is 0 for none. doubtQuotes then says that nobody chose that.
	quote       byte
	doubtQuotes bool
	backslash   bool
	trim        bool
	nulls       []string
	// stops marks the bytes that may end an unquoted field or start an escape.
	stops [256]bool
}

func (o Options) dialect(tsv bool) (*dialect, error) {
	delimiter, quote := ",", `"`
	if tsv {
		delimiter, quote = "\t", none
	}
	d := &dialect{doubtQuotes: tsv && o.Quote == "", backslash: o.Escape == "backslash" || tsv && o.Escape != none, trim: o.Trim, nulls: o.nulls()}
	var delimiterErr, rowErr, quoteErr error
	d.delimiter, delimiterErr = unescapeSetting("SLUICE_CSV_DELIMITER", cmp.Or(o.Delimiter, delimiter))
	d.rowDelimiter, rowErr = unescapeSetting("SLUICE_CSV_ROW_DELIMITER", o.RowDelimiter)
	switch quote = cmp.Or(o.Quote, quote); {
	case quote == none:
	case len(quote) == 1 && quote != `\`:
		d.quote = quote[0]
	default:
		quoteErr = fmt.Errorf("SLUICE_CSV_QUOTE is %q, but must be one ASCII character other than a backslash, or none", quote)
	}
	if err := errors.Join(delimiterErr, rowErr, quoteErr); err != nil {
		return nil, err
	}
	if string(d.rowDelimiter) == "\n" {
		d.rowDelimiter = nil // Whoever spells out the default does not want a CR in the last field.
	}
	d.stops[d.delimiter[0]] = true
	d.stops['\\'] = d.stops['\\'] || d.backslash
	if len(d.rowDelimiter) == 0 {
		d.stops['\r'], d.stops['\n'] = true, true
	} else {
		d.stops[d.rowDelimiter[0]] = true
	}
	return d, d.checkOverlap()
}

func (d *dialect) checkOverlap() error {
	both := string(d.delimiter) + string(d.rowDelimiter)
	switch {
	case len(d.rowDelimiter) == 0 && bytes.ContainsAny(d.delimiter, lineEnds),
		len(d.rowDelimiter) > 0 && bytes.HasPrefix(d.delimiter, d.rowDelimiter):
		return errors.New("SLUICE_CSV_DELIMITER cannot be told from SLUICE_CSV_ROW_DELIMITER")
	case d.quote != 0 && strings.IndexByte(both, d.quote) >= 0:
		return errors.New("SLUICE_CSV_QUOTE must not be part of a delimiter")
	case d.backslash && strings.Contains(both, `\`):
		return errors.New("a delimiter holds a backslash, so SLUICE_CSV_ESCAPE must be none")
	}
	return nil
}

func (o Options) nulls() (markers []string) {
	if len(o.Null) == 0 {
		return []string{`\N`}
	}
	for _, marker := range o.Null {
		switch marker {
		case none:
		case "empty":
			markers = append(markers, "")
		default:
			markers = append(markers, marker)
		}
	}
	return markers
}

func unescapeSetting(name, text string) (out []byte, err error) {
	if strings.EqualFold(text, "tab") {
		return []byte{'\t'}, nil
	}
	for rest := text; rest != ""; {
		if rest[0] != '\\' {
			out, rest = append(out, rest[0]), rest[1:]
			continue
		}
		var r rune
		var wide bool
		if r, wide, rest, err = strconv.UnquoteChar(rest, 0); err != nil {
			return nil, fmt.Errorf(`%s is %q, but a backslash must start an escape such as \t, \n, \x1f or \\`, name, text)
		}
		if wide {
			out = append(out, string(r)...)
		} else {
			out = append(out, byte(r))
		}
	}
	return out, nil
}

func (o Options) checkColumns() error {
	if name, found := repeated(o.Columns); found {
		return fmt.Errorf("SLUICE_CSV_COLUMNS names %q twice", name)
	}
	return nil
}

// repeated finds a name that would give one column two values.
func repeated(names []string) (name string, found bool) {
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if seen[name] && named(name) {
			return name, true
		}
		seen[name] = true
	}
	return "", false
}

func named(name string) bool { return name != "" && name != leftOut }
