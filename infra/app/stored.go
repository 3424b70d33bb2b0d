package app

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/sethvargo/go-retry"

	"sluice/infra/clickhouse"
	"sluice/infra/config"
	"sluice/infra/definitions"
	"sluice/infra/host"
)

// Stored is the definitions in ClickHouse, and a definitions.Source. One goroutine
// uses it at a time. It must be closed.
type Stored struct {
	db *clickhouse.DB
	// whenEmpty, if set, is what Read fails with while nothing was ever stored.
	whenEmpty error
	// last is the revision that was read last.
	last clickhouse.Revision
}

// OpenStored does no I/O. The definitions live in STATE_DATABASE, or else in the DSN's.
func OpenStored(sources config.Sources, log *slog.Logger) (*Stored, error) {
	if !sources.Has(dsnSetting) {
		return nil, configError("SLUICE_CLICKHOUSE_DSN (--clickhouse-dsn) must be set, to say where the definitions are stored")
	}
	settings, err := ProcessSettings(sources)
	if err != nil {
		return nil, err
	}
	settings.ClickHouse.Table = ""
	db, err := clickhouse.Open(settings.ClickHouse, "", log)
	if err != nil {
		return nil, err
	}
	return &Stored{db: db}, nil
}

// Close ends the connection. A failure to do so loses nothing.
func (s *Stored) Close() { _ = s.db.Close() }

// Name names the revision that was read last.
func (s *Stored) Name() string { return revisionName(s.last.Number) }

func revisionName(number uint64) string {
	return fmt.Sprintf("sluice_definitions(revision %d)", number)
}

// Read returns the latest document. It fetches one only when there is a new one.
func (s *Stored) Read(ctx context.Context) ([]byte, error) {
	head, err := s.db.LatestRevision(ctx)
	switch {
	case err != nil:
		return nil, err
	case head.Number == 0 && s.last.Number > 0:
		return nil, configError("the table sluice_definitions is gone or empty. Store the definitions again, with: sluice apply FILE")
	case head.Number == 0 && s.whenEmpty != nil:
		return nil, s.whenEmpty
	case head.Number == 0:
		return definitions.Set{}.JSON()
	case head.WriteID != s.last.WriteID:
		if head, err = s.db.Revision(ctx, head.Number); err != nil {
			return nil, err
		}
		s.last = head
	}
	return []byte(s.last.Document), nil
}

// At returns the pipelines of a revision, or with 0 of the latest, and its number.
func (s *Stored) At(ctx context.Context, number uint64) (definitions.Set, uint64, error) {
	revision, err := Patiently(ctx, func() (clickhouse.Revision, error) {
		if number > 0 {
			return s.db.Revision(ctx, number)
		}
		head, err := s.db.LatestRevision(ctx)
		if err != nil || head.Number == 0 {
			return head, err
		}
		return s.db.Revision(ctx, head.Number)
	})
	if err != nil || revision.Number == 0 {
		return definitions.Set{}, 0, err
	}
	set, err := definitions.Parse(revisionName(revision.Number), []byte(revision.Document))
	return set, revision.Number, err
}

// Revisions lists the latest revisions, newest first and without their documents.
func (s *Stored) Revisions(ctx context.Context, most int) ([]clickhouse.Revision, error) {
	return Patiently(ctx, func() ([]clickhouse.Revision, error) { return s.db.Revisions(ctx, most) })
}

// Edit is a change to the stored definitions.
type Edit struct {
	// Make turns the stored pipelines into those to store. It may be called again.
	Make func(stored definitions.Set) (definitions.Set, error)
	// By names the person and the machine.
	By     string
	DryRun bool
}

// Edited is what an Edit did, or would do.
type Edited struct {
	// Revision is the latest one now.
	Revision uint64               `json:"revision"`
	Stored   bool                 `json:"stored"`
	Changes  []definitions.Change `json:"changes"`
}

// Change stores the next revision, unless it would be the same. When another writer
// comes first, the edit is made again on what that one stored.
func (s *Stored) Change(ctx context.Context, edit Edit) (Edited, error) {
	return retry.DoValue(ctx, host.Waits(20*time.Millisecond, time.Second), func(ctx context.Context) (Edited, error) {
		before, number, err := s.At(ctx, 0)
		if err != nil {
			return Edited{}, err
		}
		after, err := edit.Make(before)
		if err == nil {
			err = after.Check(config.Sources{})
		}
		edited := Edited{Revision: number, Changes: definitions.Diff(before, after)}
		if err != nil || edit.DryRun || len(edited.Changes) == 0 {
			return edited, err
		}
		document, err := after.JSON()
		if err != nil {
			return edited, configError("%w", err)
		}
		next := clickhouse.Revision{
			Number: number + 1, WriteID: host.Runtime{}.Random() | 1, By: edit.By, Summary: definitions.Summary(edited.Changes), Document: string(document),
		}
		edited.Revision = next.Number
		edited.Stored, err = Patiently(ctx, func() (bool, error) { return s.db.AddRevision(ctx, next) })
		if err == nil && !edited.Stored {
			err = retry.RetryableError(fmt.Errorf("another writer stored revision %d first", next.Number))
		}
		return edited, err
	})
}
