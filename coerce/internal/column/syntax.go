package column

import (
	"fmt"
	"strconv"
	"strings"

	"sluice/coerce/internal/scan"
)

// split takes a type apart into its name and its arguments.
func split(typ string) (name string, args []string, err error) {
	name, rest, found := strings.Cut(typ, "(")
	if !found {
		return name, nil, nil
	}
	from, depth := 0, 0
	for at := 0; at < len(rest); at++ {
		switch c := rest[at]; {
		case c == '\'' || c == '`' || c == '"':
			_, after, _ := scan.Unquote(nil, rest[at:])
			at = len(rest) - len(after) - 1
		case c == '(' || c == '[':
			depth++
		case depth > 0 && (c == ')' || c == ']'):
			depth--
		case depth == 0 && (c == ',' || c == ')'):
			if arg := strings.TrimSpace(rest[from:at]); arg != "" {
				args = append(args, arg)
			}
			if from = at + 1; c == ')' && from == len(rest) {
				return strings.TrimSpace(name), args, nil
			}
		}
	}
	return "", nil, fmt.Errorf("the type %s does not parse", typ)
}

// splitNamed takes apart "name Type". The name is empty where there is only a type.
func splitNamed(arg string) (name, typ string) {
	if arg[0] == '`' || arg[0] == '"' {
		text, rest, _ := scan.Unquote(nil, arg)
		return string(text), strings.TrimSpace(rest)
	}
	if at := strings.IndexAny(arg, "( \n"); at >= 0 && arg[at] != '(' {
		return arg[:at], strings.TrimSpace(arg[at:])
	}
	return "", arg
}

// whole reads an argument that is a number from least to most.
func whole(args []string, at, least, most int) (int, bool) {
	if at >= len(args) {
		return 0, false
	}
	n, err := strconv.Atoi(args[at])
	return n, err == nil && n >= least && n <= most
}

// parseEnum reads 'label' = number for each member.
func parseEnum(args []string, bits int) (*enumType, bool) {
	t := &enumType{numbers: map[string]int16{}, labels: map[int16]string{}}
	for i, arg := range args {
		label, rest, ok := scan.Unquote(nil, arg)
		n, err := strconv.ParseInt(strings.TrimLeft(rest, " ="), 10, bits)
		if !ok || err != nil {
			return nil, false
		}
		t.numbers[string(label)], t.labels[int16(n)] = int16(n), string(label)
		if i == 0 || int16(n) < t.least {
			t.least = int16(n)
		}
	}
	return t, len(args) > 0
}
