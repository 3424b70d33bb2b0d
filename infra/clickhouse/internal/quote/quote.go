// Package quote spells names and values for SQL.
package quote

import (
	"regexp"
	"strings"
	"time"
)

// Ident quotes a name for SQL.
func Ident(name string) string { return enclose(name, '`') }

// Literal quotes a string for SQL. It may hold any bytes.
func Literal(text string) string { return enclose(text, '\'') }

// MillisecondLayout is how the server reads a time.
const MillisecondLayout = "2006-01-02 15:04:05.000"

// Instant spells a time for SQL, to the millisecond.
func Instant(t time.Time) string {
	return "toDateTime64('" + t.UTC().Format(MillisecondLayout) + "', 3, 'UTC')"
}

func enclose(text string, mark byte) string {
	var b strings.Builder
	b.Grow(len(text) + 2)
	b.WriteByte(mark)
	for i := range len(text) {
		switch c := text[i]; c {
		case mark, '\\':
			b.WriteByte('\\')
			b.WriteByte(c)
		case '\n':
			b.WriteString(`\n`)
		case 0:
			b.WriteString(`\0`)
		default:
			b.WriteByte(c)
		}
	}
	b.WriteByte(mark)
	return b.String()
}

// List spells each item and joins them with commas.
func List[T any](items []T, spell func(T) string) string {
	var b strings.Builder
	for i, item := range items {
		if i > 0 {
			b.WriteString(", ")
		}
		b.WriteString(spell(item))
	}
	return b.String()
}

// Table names a table.
type Table struct{ Database, Name string }

func (n Table) String() string { return n.Database + "." + n.Name }

// SQL spells the name with both parts quoted.
func (n Table) SQL() string { return Ident(n.Database) + "." + Ident(n.Name) }

// PlainName matches a name that needs no quotes.
var PlainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Typed spells the name as a person would in SQL: quoted only where it must be.
func (n Table) Typed() string { return Typed(n.Database) + "." + Typed(n.Name) }

// Typed spells a name as a person would in SQL: quoted only where it must be.
func Typed(name string) string {
	if PlainName.MatchString(name) {
		return name
	}
	return Ident(name)
}

// Where is the condition that picks the table in a system table, whose column
// for the table's own name is given.
func (n Table) Where(column string) string {
	return "database = " + Literal(n.Database) + " AND " + column + " = " + Literal(n.Name)
}

const namePart = "(`[^`]+`|\"[^\"]+\"|[^.`\"]+)"

var tableNameForm = regexp.MustCompile(`^(?:` + namePart + `\.)?` + namePart + `$`)

// ParseTable reads "table" or "db.table", each part bare or quoted.
func ParseTable(text string) (Table, bool) {
	m := tableNameForm.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return Table{}, false
	}
	return Table{strings.Trim(m[1], "`\""), strings.Trim(m[2], "`\"")}, true
}
