package clickhouse

import (
	"regexp"
	"strings"
	"time"
)

// Ident quotes a name for SQL.
func Ident(name string) string { return quote(name, '`') }

// Literal quotes a string for SQL. It may hold any bytes.
func Literal(text string) string { return quote(text, '\'') }

const millisecondLayout = "2006-01-02 15:04:05.000"

// Instant spells a time for SQL, to the millisecond.
func Instant(t time.Time) string {
	return "toDateTime64('" + t.UTC().Format(millisecondLayout) + "', 3, 'UTC')"
}

func quote(text string, mark byte) string {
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

// list spells each item and joins them with commas.
func list[T any](items []T, spell func(T) string) string {
	var b strings.Builder
	for i, item := range items {
		if i > 0 {
			b.WriteString(", ")
		}
		b.WriteString(spell(item))
	}
	return b.String()
}

// tableName names a table.
type tableName struct{ database, table string }

func (n tableName) String() string { return n.database + "." + n.table }

func (n tableName) sql() string { return Ident(n.database) + "." + Ident(n.table) }

var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// typed spells the name as a person would in SQL: quoted only where it must be.
func (n tableName) typed() string { return typedIdent(n.database) + "." + typedIdent(n.table) }

func typedIdent(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return Ident(name)
}

// where is the condition that picks the table in a system table, whose column
// for the table's own name is given.
func (n tableName) where(column string) string {
	return "database = " + Literal(n.database) + " AND " + column + " = " + Literal(n.table)
}

const namePart = "(`[^`]+`|\"[^\"]+\"|[^.`\"]+)"

var tableNameForm = regexp.MustCompile(`^(?:` + namePart + `\.)?` + namePart + `$`)

// parseTableName reads "table" or "db.table", each part bare or quoted.
func parseTableName(text string) (tableName, bool) {
	m := tableNameForm.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return tableName{}, false
	}
	return tableName{strings.Trim(m[1], "`\""), strings.Trim(m[2], "`\"")}, true
}
