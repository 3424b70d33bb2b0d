// Package formattest runs a format's messages through a real builder, for tests.
package formattest

import (
	"fmt"
	"strings"
	"testing"

	"sluice/coerce"
	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/value"
)

// Null stands for NULL in a row's text.
const Null = "∅"

// Table has a Nullable(String) column for each name, since any value goes into one.
type Table struct {
	Builder *coerce.Builder
	names   []string
}

// New returns a table of these columns. One whose name has a type after a space
// is filled, but is not shown in a row.
func New(t testing.TB, format coerce.Format, options coerce.Options, names ...string) *Table {
	t.Helper()
	codec, err := coerce.NewCodec(format, options)
	check(t, err)
	var columns []coerce.Column
	var shown []string
	for _, name := range names {
		name, typ, typed := strings.Cut(name, " ")
		if !typed {
			typ, shown = "Nullable(String)", append(shown, name)
		}
		columns = append(columns, coerce.Column{Name: name, Type: typ, Zone: "UTC"})
	}
	builder, err := codec.NewBuilder(columns)
	check(t, err)
	return &Table{builder, shown}
}

// Decode returns one record's rows, or its reject.
func (tb *Table) Decode(t testing.TB, record coerce.Record) ([][]string, *coerce.Reject) {
	t.Helper()
	tb.Builder.Reset()
	check(t, tb.Builder.Add([]coerce.Record{record}))
	result := tb.Builder.Result()
	if len(result.Rejects) > 0 {
		if result.Block.Rows() > 0 {
			t.Fatalf("a rejected message left %d rows", result.Block.Rows())
		}
		return nil, &result.Rejects[0]
	}
	rows := make([][]string, result.Block.Rows())
	for _, name := range tb.names {
		cells, err := result.Block.Cells(name)
		check(t, err)
		for i := range rows {
			text, null := cells.At(i)
			if null {
				text = []byte(Null)
			}
			rows[i] = append(rows[i], string(text))
		}
	}
	return rows, nil
}

// Text spells what a message gives: its rows as "a|b; c|d", or "cause: reason".
func (tb *Table) Text(t testing.TB, message []byte, headers ...coerce.Header) string {
	t.Helper()
	rows, reject := tb.Decode(t, coerce.Record{Value: message, Headers: headers})
	if reject != nil {
		return fmt.Sprintf("%s: %s", reject.Cause, reject.Reason)
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = strings.Join(row, "|")
	}
	return strings.Join(lines, "; ")
}

// Allocations counts those of decoding a message, once the buffers have grown.
func (tb *Table) Allocations(t testing.TB, message []byte) float64 {
	t.Helper()
	records := []coerce.Record{{Value: message}}
	return testing.AllocsPerRun(20, func() {
		tb.Builder.Reset()
		if check(t, tb.Builder.Add(records)); tb.Builder.Rows() == 0 {
			t.Fatal("the message gave no row")
		}
	})
}

// Spell gives a field's declared type, with ? for one that may be null, and its default.
func Spell(f declared.Field) string {
	text := f.Type.String()
	if f.Type.Nullable {
		text += "?"
	}
	if f.Type.Items != nil {
		text += " of " + Spell(declared.Field{Type: f.Type.Items})
	}
	if f.Default != nil {
		text += " = " + value.Describe(f.Default)
	}
	return text
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
