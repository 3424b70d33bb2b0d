package testbed

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// Database runs SQL in one database, over HTTP, so that what a test sees owes nothing to sluice's own drivers.
type Database struct {
	Name   string
	Server *ClickHouse
}

// Database creates a database with a new name.
func (c *ClickHouse) Database(t TB) *Database {
	t.Helper()
	return c.NamedDatabase(t, Unique("test"))
}

// NamedDatabase creates a database with that name, as each shard of a cluster needs.
func (c *ClickHouse) NamedDatabase(t TB, name string) *Database {
	t.Helper()
	_, err := c.send("", "CREATE DATABASE "+name)
	must(t, "creating a database", err)
	if c.shared {
		t.Cleanup(func() { _, _ = c.send("", "DROP DATABASE IF EXISTS "+name+" SYNC") })
	}
	return &Database{Name: name, Server: c}
}

// DSN is the value for SLUICE_CLICKHOUSE_DSN.
func (d *Database) DSN() string { return d.DSNVia(d.Server.Addr) }

// DSNVia is a DSN that reaches the database through other addresses, such as proxies'.
func (d *Database) DSNVia(addrs ...string) string {
	return "clickhouse://default@" + strings.Join(addrs, ",") + "/" + d.Name
}

// Try runs one statement, and returns its output (TabSeparated unless it names a FORMAT) or the server's error.
func (d *Database) Try(sql string) (string, error) { return d.Server.send(d.Name, sql) }

// Exec runs each statement in turn.
func (d *Database) Exec(t TB, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		_, err := d.Try(sql)
		must(t, sql, err)
	}
}

// Rows returns a query's rows as text. NULL is `\N`.
func (d *Database) Rows(t TB, sql string) [][]string {
	t.Helper()
	output, err := d.Try(sql)
	must(t, sql, err)
	unescape := strings.NewReplacer(`\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r", `\'`, "'", `\0`, "\x00", `\b`, "\b", `\f`, "\f")
	var rows [][]string
	for line := range strings.Lines(output) {
		row := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, field := range row {
			row[i] = unescape.Replace(field)
		}
		rows = append(rows, row)
	}
	return rows
}

// Strings returns a query's first column.
func (d *Database) Strings(t TB, sql string) []string {
	t.Helper()
	var column []string
	for _, row := range d.Rows(t, sql) {
		column = append(column, row[0])
	}
	return column
}

// Ints returns a query's first column as numbers.
func (d *Database) Ints(t TB, sql string) []int64 {
	t.Helper()
	output, err := d.Try(sql)
	must(t, sql, err)
	var column []int64
	for line := range strings.Lines(output) {
		field, _, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		number, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			must(t, sql, err)
		}
		column = append(column, number)
	}
	return column
}

// Value returns the first value of a query that gives one row.
func (d *Database) Value(t TB, sql string) string {
	t.Helper()
	return only(t, sql, d.Strings(t, sql))
}

// Int returns the first value of a query that gives one row, as a number.
func (d *Database) Int(t TB, sql string) int64 {
	t.Helper()
	return only(t, sql, d.Ints(t, sql))
}

func only[V any](t TB, sql string, column []V) V {
	t.Helper()
	if len(column) != 1 {
		t.Fatalf("testbed: %s: gave %d rows, not one", sql, len(column))
	}
	return column[0]
}

func (c *ClickHouse) send(database, sql string) (string, error) {
	// Waiting for the end turns an error in mid-stream into a status.
	parameters := url.Values{"wait_end_of_query": {"1"}}
	if database != "" {
		parameters.Set("database", database)
	}
	request, err := http.NewRequest(http.MethodPost, "http://"+c.HTTPAddr+"/?"+parameters.Encode(), strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	request.Close = true // a kept connection would fail once after each restart
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(body)))
	}
	return string(body), err
}
