package when

import (
	"fmt"
	"strings"
	"time"
)

// Layouts are ways of writing a time that a person has named.
type Layouts struct {
	layouts []layout
	// Exclusive says that text in these layouts could pass for one of the usual
	// forms with another meaning, so those must not be tried.
	Exclusive bool
	// Numeric says that one of them gives a number, as %y%m%d does.
	Numeric bool
}

type layout struct {
	text string
	// numeric says that it has an offset, and named that it has a zone's name.
	numeric, named bool
}

// NewLayouts takes layouts apart at each |. Each is in strftime's form if it has a
// %, and else in Go's.
func NewLayouts(spec string) (*Layouts, error) {
	out := &Layouts{}
	for one := range strings.SplitSeq(spec, "|") {
		text, err := fromStrftime(one)
		if err != nil {
			return nil, err
		}
		sample := time.Date(2031, 11, 12, 0, 0, 0, 0, time.UTC)
		written := sample.Format(text)
		if back, err := time.ParseInLocation(text, written, time.UTC); err != nil || !back.Equal(sample) {
			return nil, fmt.Errorf("the layout %q must hold the year, the month and the day, as %%d/%%m/%%Y or 02/01/2006 does", one)
		}
		usual, ok := Parse(written)
		out.Numeric = out.Numeric || (strings.Trim(written, "0123456789.") == "" && strings.Count(written, ".") < 2)
		out.Exclusive = out.Exclusive || out.Numeric || (ok && usual.Seconds != sample.Unix())
		out.layouts = append(out.layouts, layout{
			text:    text,
			numeric: strings.Contains(text, "-07") || strings.Contains(text, "Z07"),
			named:   strings.Contains(text, "MST") || strings.HasSuffix(text, "Z") || strings.HasSuffix(text, "UTC") || strings.HasSuffix(text, "GMT"),
		})
	}
	return out, nil
}

// Parse reads text by the first layout that fits it.
func (l *Layouts) Parse(s string) (Time, bool) {
	for _, one := range l.layouts {
		t, err := time.ParseInLocation(one.text, strings.TrimSpace(s), time.UTC)
		if err != nil {
			continue
		}
		// Go takes any name that it does not know for UTC.
		if name, _ := t.Zone(); one.numeric || name == "UTC" || name == "GMT" {
			return Time{t.Unix(), int32(t.Nanosecond()), one.numeric || one.named}, true
		}
	}
	return Time{}, false
}

func fromStrftime(spec string) (string, error) {
	var out strings.Builder
	for rest := spec; ; {
		before, after, found := strings.Cut(rest, "%")
		if out.WriteString(before); !found {
			return out.String(), nil
		}
		// A number that touches another must be padded, and _2 means something else to Go.
		packed := (before == "" && out.Len() > 0) || strings.HasSuffix(before, "_") || (len(after) > 1 && after[1] == '%')
		if after == "" || directive(after[0], packed) == "" {
			return "", fmt.Errorf("the layout %q has a %% that is not one of %%Y %%y %%m %%d %%e %%j %%b %%B %%a %%A %%H %%I %%M %%S %%f %%p %%z %%Z %%F %%T", spec)
		}
		out.WriteString(directive(after[0], packed))
		rest = after[1:]
	}
}

func directive(c byte, packed bool) string {
	if loose := map[byte]string{'m': "1", 'd': "2", 'I': "3"}[c]; loose != "" && !packed {
		return loose
	}
	return map[byte]string{
		'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'e': "_2", 'j': "002", 'b': "Jan", 'B': "January",
		'a': "Mon", 'A': "Monday", 'H': "15", 'I': "03", 'M': "04", 'S': "05", 'f': "999999999", 'p': "PM",
		'z': "Z0700", 'Z': "MST", 'F': "2006-01-02", 'T': "15:04:05", '%': "%",
	}[c]
}
