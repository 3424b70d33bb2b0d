// Package clickhouse keeps a pipeline's rows, state, dead letters and history in
// ClickHouse, behind the ports of package handler.
package clickhouse

import (
	"context"
	"errors"
	"log/slog"

	"sluice/handler"
)

// DB is one pipeline's view of ClickHouse.
type DB struct{ cfg Config }

// Open checks the configuration. It does no I/O.
func Open(cfg Config, pipeline string, log *slog.Logger) (*DB, error) { return &DB{cfg}, cfg.Validate() }

func (db *DB) Store() handler.Store             { return nil }
func (db *DB) Target() handler.Target           { return nil }
func (db *DB) DeadLetters() handler.DeadLetters { return nil }
func (db *DB) History() handler.History         { return nil }
func (db *DB) Close() error                     { return nil }

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Fixed   Level = "fixed"
	Warning Level = "warning"
	Unsafe  Level = "unsafe"
)

// Finding is the outcome of one check.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Server  string `json:"server,omitempty"`
	Message string `json:"message"`
	SQL     string `json:"sql,omitempty"`
}

func (db *DB) Doctor(ctx context.Context, fix bool) ([]Finding, error) { return nil, errors.ErrUnsupported }

func (db *DB) Inspect(ctx context.Context) (*handler.Table, error) { return nil, errors.ErrUnsupported }

// Row is one row of a result.
type Row interface{ Scan(dest ...any) error }

func (db *DB) Own(name string) string { return "" }
func (db *DB) QueryState(ctx context.Context, table, sql string, each func(Row) error) error { return errors.ErrUnsupported }
func (db *DB) ExecState(ctx context.Context, sql string) error { return errors.ErrUnsupported }
func (db *DB) QueryShards(ctx context.Context, sql func(table string) string, each func(shard string, row Row) error) error { return errors.ErrUnsupported }

// OwnTable defines one of sluice's own tables.
type OwnTable struct {
	Name, Columns, Version, OrderBy, TTL, Settings, Comment string
	Format int
}

func (db *DB) CreateOwn(ctx context.Context, table OwnTable) error { return errors.ErrUnsupported }
