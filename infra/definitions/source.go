package definitions

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"

	"sluice/handler"
	"sluice/infra/config"
)

// Source is a place that holds a document of definitions.
type Source interface {
	// Name heads the problems that are found in the document.
	Name() string
	// Read returns the document as it is now, in bounded time. A failure that
	// waiting may cure is a *handler.AwayError.
	Read(ctx context.Context) ([]byte, error)
}

// File is the Source at a path.
type File string

// Name is the path.
func (f File) Name() string { return string(f) }

// settleTime is how long a file must have been left alone. A part of a file may
// well be good definitions, of something else.
const settleTime = 200 * time.Millisecond

var errUnsettled = errors.New("the file is being written")

// Read waits for a file that is being written, but takes one that never settles.
func (f File) Read(ctx context.Context) ([]byte, error) {
	var latest []byte
	err := retry.Do(ctx, retry.WithMaxRetries(10, retry.NewConstant(settleTime)), func(context.Context) error {
		data, info, err := f.readOnce()
		if err != nil {
			return &handler.ConfigError{Err: fmt.Errorf("the file cannot be read: %w", err)}
		}
		latest = data
		if time.Since(info.ModTime()).Abs() < settleTime && info.Mode().IsRegular() {
			return retry.RetryableError(errUnsettled)
		}
		return nil
	})
	if errors.Is(err, errUnsettled) {
		return latest, ctx.Err()
	}
	return latest, err
}

func (f File) readOnce() ([]byte, os.FileInfo, error) {
	file, err := os.Open(string(f))
	if err != nil {
		return nil, nil, err
	}
	data, readErr := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	info, err := file.Stat()
	return data, info, errors.Join(readErr, err, file.Close())
}

// Reader reads some sources as one. One goroutine uses it at a time.
type Reader struct {
	// Sources are in rising precedence.
	Sources []Source
	// Base holds the flags and variables that the pipelines will be run with.
	Base config.Sources

	documents [][]byte
	set       Set
	err       error
}

// Read returns checked definitions. It parses only what has changed.
func (r *Reader) Read(ctx context.Context) (Set, error) {
	documents := make([][]byte, len(r.Sources))
	for i, source := range r.Sources {
		var err error
		if documents[i], err = source.Read(ctx); err != nil {
			return nil, err
		}
	}
	if !slices.EqualFunc(documents, r.documents, bytes.Equal) {
		r.documents = documents
		r.set, r.err = r.parse()
	}
	return r.set, r.err
}

func (r *Reader) parse() (Set, error) {
	all := Set{}
	for i, source := range r.Sources {
		set, err := Parse(source.Name(), r.documents[i])
		if err != nil {
			return nil, err
		}
		all = set.Over(all)
	}
	return all, all.Check(r.Base)
}
