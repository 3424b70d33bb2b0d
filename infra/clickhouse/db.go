// Package clickhouse keeps a pipeline's rows, state, dead letters and history in
// ClickHouse, behind the ports of package handler.
//
// It writes only to tables that remember tokens, and never fails over from one
// table to another: a connection first shows which table it leads to. Fenced
// inserts go through ch-go, and all else through clickhouse-go.
package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/cespare/xxhash/v2"

	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/settings"
)

// DB is one pipeline's view of ClickHouse. It is safe for concurrent use.
type DB struct {
	cfg      Config
	pipeline string
	log      *slog.Logger

	servers *conn.Servers
	state   *state
	store   *store
	target  *target
}

// Open checks the configuration. It does no I/O. Without a table, only sluice's
// own tables can be used.
func Open(cfg Config, pipeline string, log *slog.Logger) (*DB, error) {
	if err := cfg.Validate(); err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	options, err := cfg.options()
	if err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	cfg.HistoryTTL = cmp.Or(cfg.HistoryTTL, defaultHistoryTTL)
	cfg.Settings = settings.Set(cfg.Settings).Lowered()

	db := &DB{cfg: cfg, pipeline: pipeline, log: cmp.Or(log, slog.New(slog.DiscardHandler))}
	db.servers = &conn.Servers{Log: db.log, Dialer: &conn.Dialer{
		Options: options, DSNSettings: dsnSettings(options), Timeout: cfg.Timeout, Method: string(cfg.Compression),
		Secure: cfg.secure(options), CA: cfg.TLSCA, Cert: cfg.TLSCert, Key: cfg.TLSKey,
	}}
	entry := db.servers.At(options.Addr)
	db.state = &state{replicas: entry, database: cmp.Or(cfg.StateDatabase, cfg.target().Database)}
	db.store = &store{DB: db}
	db.target = &target{DB: db, entry: entry}
	return db, nil
}

// Store is the pipeline's rows in sluice_offsets.
func (db *DB) Store() handler.Store { return db.store }

// Target is the table that is loaded.
func (db *DB) Target() handler.Target { return db.target }

// DeadLetters is the pipeline's rows in sluice_dead_letters.
func (db *DB) DeadLetters() handler.DeadLetters { return deadLetters{db} }

// History is the pipeline's rows in sluice_history.
func (db *DB) History() handler.History { return history{db} }

// Close closes the connections. One that is in use closes when its call returns.
func (db *DB) Close() error {
	db.servers.Close()
	return nil
}

// ErrNoTable is wrapped in the error for a target that does not exist.
var ErrNoTable = errors.New("no such table")

// digest is a short name for some texts, which is the same in every release.
func digest(texts ...string) string { return fmt.Sprintf("%016x", hash(texts...)) }

func hash(texts ...string) uint64 {
	h := xxhash.New()
	for _, text := range texts {
		_, _ = fmt.Fprintf(h, "%d:%s", len(text), text)
	}
	return h.Sum64()
}
