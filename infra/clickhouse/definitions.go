package clickhouse

import (
	"context"
	"fmt"
	"time"

	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
)

const definitionsTable = "sluice_definitions"

// Revision is the definitions of all pipelines, as one change left them.
type Revision struct {
	// Number counts from 1. The zero Revision is "none was stored".
	Number uint64 `json:"revision"`
	// WriteID tells the writers of one number apart.
	WriteID uint64    `json:"-"`
	At      time.Time `json:"applied_at"`
	By      string    `json:"applied_by"`
	Summary string    `json:"summary"`
	// Document is JSON, which has its own version.
	Document string `json:"-"`
}

func definitionsSchema() OwnTable {
	return OwnTable{
		Name: definitionsTable,
		Columns: `
    revision UInt64,
    write_id UInt64,
    applied_at DateTime64(3, 'UTC'),
    applied_by String,
    summary String,
    document String CODEC(ZSTD),
    pipelines Array(Tuple(name String, settings String)) ALIAS JSONExtractKeysAndValuesRaw(document, 'pipelines')
`,
		Version: "applied_at",
		OrderBy: "revision, write_id",
		Comment: "The definitions of pipelines, with a row for each revision. Change them with sluice apply.",
		Format:  1,
		Tokens:  true,
	}
}

// revisions reads rows, newest first. The document is an expression, so that it need not be read.
func (db *DB) revisions(ctx context.Context, document, where string, most int) ([]Revision, error) {
	sql := fmt.Sprintf("SELECT DISTINCT revision, write_id, applied_at, applied_by, summary, %s FROM %s WHERE %s "+
		"ORDER BY revision DESC, write_id DESC LIMIT %d", document, db.Own(definitionsTable), where, most)
	found := []Revision{}
	err := db.QueryState(ctx, definitionsTable, sql, func(row Row) error {
		var r Revision
		err := row.Scan(&r.Number, &r.WriteID, &r.At, &r.By, &r.Summary, &r.Document)
		found = append(found, r)
		return err
	})
	return found, err
}

// Revisions lists the latest revisions, newest first and without their documents.
func (db *DB) Revisions(ctx context.Context, most int) ([]Revision, error) {
	return db.revisions(ctx, "''", "1", most)
}

// LatestRevision is the first of Revisions, or the zero Revision.
func (db *DB) LatestRevision(ctx context.Context) (Revision, error) {
	found, err := db.Revisions(ctx, 1)
	if err != nil || len(found) == 0 {
		return Revision{}, err
	}
	return found[0], nil
}

// Revision reads one, with its document.
func (db *DB) Revision(ctx context.Context, number uint64) (Revision, error) {
	found, err := db.revisions(ctx, "document", fmt.Sprint("revision = ", number), 1)
	if err != nil {
		return Revision{}, err
	}
	if len(found) == 0 {
		return Revision{}, &handler.ConfigError{Err: fmt.Errorf("there is no revision %d. To list them, run: sluice pipelines revisions", number)}
	}
	return found[0], nil
}

// AddRevision stores a revision unless its number is taken, and reports whether
// this one holds the number. Of several writers, one does at most. It may be
// called again with the same revision.
func (db *DB) AddRevision(ctx context.Context, r Revision) (bool, error) {
	if err := db.CreateOwn(ctx, definitionsSchema()); err != nil {
		return false, err
	}
	sql := fmt.Sprintf("INSERT INTO %[1]s (revision, write_id, applied_at, applied_by, summary, document) "+
		"SELECT %[2]d, %[3]d, now64(3), %[4]s, %[5]s, %[6]s WHERE (SELECT count() FROM %[1]s WHERE revision >= %[2]d) = 0",
		db.Own(definitionsTable), r.Number, r.WriteID, Literal(r.By), Literal(r.Summary), Literal(r.Document))
	err := db.state.use(ctx, func(s *conn.Session, h *home) error {
		// No pipeline's name holds a NUL, so this register is none of theirs. With no quorum, it is never rolled back.
		_, err := runSwap(ctx, s, h, db.state.database+"\x00"+definitionsTable, fmt.Sprint(r.Number), sql, quorumOf("0", quorumWait))
		return err
	})
	if err != nil {
		return false, err
	}
	found, err := db.revisions(ctx, "''", fmt.Sprint("revision = ", r.Number), 1)
	return len(found) > 0 && found[0].WriteID == r.WriteID, err
}
