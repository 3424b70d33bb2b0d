package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Kind names the form of the setting's value, for help.
func (s Setting) Kind() string {
	switch {
	case len(s.OneOf) > 0:
		return strings.Join(s.OneOf, "|")
	case s.bytes:
		return "size"
	case s.typ == reflect.TypeFor[time.Duration]():
		return "duration"
	case s.IsSwitch():
		return "bool"
	case s.typ.Kind() == reflect.Int || s.typ.Kind() == reflect.Float64:
		return "number"
	case s.typ == reflect.TypeFor[[]string]():
		return "list"
	}
	return "text"
}

// IsSwitch says that the setting's flag needs no value.
func (s Setting) IsSwitch() bool { return s.typ.Kind() == reflect.Bool }

// tidy drops what an editor or a YAML block leaves around a value. A name with a
// stray line end would be another pipeline's, which loads the topic again.
func (s Setting) tidy(text string) string {
	switch {
	case s.Secret:
		return trimSecret(text)
	case !s.verbatim:
		return strings.TrimSpace(text)
	case len(text) > 1:
		return strings.TrimSuffix(text, "\r")
	}
	return text
}

// set stores text in the setting's field. Its error is a sentence that names the variable.
func (s Setting) set(text string) error {
	if len(s.OneOf) > 0 {
		i := slices.IndexFunc(s.OneOf, func(choice string) bool { return strings.EqualFold(choice, strings.TrimSpace(text)) })
		if i < 0 {
			return s.wrong(text, "one of "+strings.Join(s.OneOf, ", "))
		}
		text = s.OneOf[i]
	}
	if custom, ok := reflect.TypeAssert[encoding.TextUnmarshaler](s.field.Addr()); ok {
		if err := custom.UnmarshalText([]byte(text)); err != nil {
			return fmt.Errorf("%s%s: %w", Prefix, s.Name, err)
		}
		return nil
	}
	value, want, err := s.parse(text)
	if err != nil {
		return s.wrong(text, want)
	}
	s.field.Set(reflect.ValueOf(value).Convert(s.typ))
	return nil
}

// parse reads a value of one of the plain types, and says what that should look like.
func (s Setting) parse(text string) (value any, want string, err error) {
	trimmed := strings.TrimSpace(text)
	switch kind := s.Kind(); {
	case kind == "size":
		value, err = parseSize(trimmed)
		return value, "a size, such as 48MiB or 1000000", err
	case kind == "duration":
		value, err = time.ParseDuration(trimmed)
		return value, "a duration with a unit, such as 500ms, 30s or 2h", err
	case kind == "bool":
		value, err = parseSwitch(trimmed)
		return value, "true or false", err
	case kind == "list":
		// Where order matters, as among columns, a dropped item would shift the rest.
		if regexp.MustCompile(`[^,\s]\s*,\s*,[,\s]*[^,\s]`).MatchString(text) {
			err = strconv.ErrSyntax
		}
		return SplitList(text), "a list with no empty item", err
	case s.typ.Kind() == reflect.Int:
		value, err = parseWhole(trimmed)
		return value, "a whole number", err
	case s.typ.Kind() == reflect.Float64:
		value, err = strconv.ParseFloat(trimmed, 64)
		return value, "a number, such as 0.5", err
	}
	return text, "", nil
}

func (s Setting) wrong(text, want string) error {
	if s.Secret {
		return fmt.Errorf("%s%s must be %s", Prefix, s.Name, want)
	}
	return fmt.Errorf("%s%s is %q, but must be %s", Prefix, s.Name, text, want)
}

var groupedByPoint = regexp.MustCompile(`\.\d{3}$`)

// parseWhole takes 1e+06 and 10.0 too, which is how Helm, YAML and Python may write one.
func parseWhole(text string) (int, error) {
	if n, err := strconv.Atoi(text); err == nil {
		return n, nil
	}
	// 100.000 is a hundred thousand in half of the world.
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || groupedByPoint.MatchString(text) || f != math.Trunc(f) || math.Abs(f) > 1<<53 {
		return 0, strconv.ErrSyntax
	}
	return int(f), nil
}

func parseSize(text string) (int, error) {
	if n, err := parseWhole(text); err == nil {
		return n, nil
	}
	// The library would drop the comma of 1,5GB, and read 100.000 as 100.
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt || strings.Contains(text, ",") || strings.Trim(text, "0123456789.") == "" {
		return 0, strconv.ErrSyntax
	}
	return int(n), nil
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("neither true nor false")
}

// SplitList splits at line ends and commas, but for commas in a pattern's braces, as in ^logs-\d{1,3}.
func SplitList(text string) []string {
	var list []string
	depth := 0
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool {
		if r == '{' {
			depth++
		} else if r == '}' && depth > 0 {
			depth--
		}
		return r == ',' && depth == 0 || r == '\n'
	}) {
		if item = strings.TrimSpace(item); item != "" {
			list = append(list, item)
		}
	}
	return list
}
