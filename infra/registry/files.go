package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sluice/infra/endpoint"
)

// Files reads schemas from files and URLs. The registry's TLS settings hold for
// a URL, but its credentials are never sent there.
type Files struct{ http *http.Client }

// OpenFiles returns a reader. It reads the TLS files, and sends nothing.
func OpenFiles(config Config) (*Files, error) {
	client, err := config.httpClient()
	return &Files{client}, err
}

// Read returns the text at a path or URL, as UTF-8 and without a byte-order mark.
// Where there is none, its error wraps fs.ErrNotExist.
func (f *Files) Read(ctx context.Context, location string) (string, error) {
	read := readFile
	if endpoint.HTTP(location) != nil {
		read = func(location string) ([]byte, error) { return f.download(ctx, location) }
	}
	raw, err := read(location)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(transform.NewReader(bytes.NewReader(raw), unicode.BOMOverride(transform.Nop)))
	return string(text), err
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, wrong("%w", err)
	}
	defer func() { _ = file.Close() }()
	raw, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err == nil && len(raw) > MaxBytes {
		err = fmt.Errorf("%s is larger than the %d MiB that a schema may take", path, MaxBytes>>20)
	}
	if err != nil {
		return nil, wrong("%w", err)
	}
	return raw, nil
}

func (f *Files) download(ctx context.Context, location string) ([]byte, error) {
	address := endpoint.HTTP(location)
	got, err := get(ctx, f.http, address, http.Header{})
	switch {
	case err != nil:
		return nil, err
	case got.status == http.StatusNotFound:
		return nil, wrong("%s: %w", shown(address), fs.ErrNotExist)
	case got.status != http.StatusOK:
		return nil, wrong("%s answered %s", shown(address), status(got.status))
	}
	return got.body, nil
}

// Import returns the text of a file that the schema at location imports. Imports
// are written from the root of a tree, which is not known, so the file is looked
// for beside the schema and then in each folder above it.
func (f *Files) Import(ctx context.Context, location, name string) (string, error) {
	if !fs.ValidPath(name) {
		return "", wrong("the import %q is not a path below the root of the schemas", name)
	}
	for _, candidate := range candidates(location, name) {
		if text, err := f.Read(ctx, candidate); !errors.Is(err, fs.ErrNotExist) {
			return text, err
		}
	}
	return "", wrong("%q is neither beside the schema nor in a folder above it: %w", name, fs.ErrNotExist)
}

func candidates(location, name string) (found []string) {
	join := func(folder string) string { return filepath.Join(folder, name) }
	folder, err := filepath.Abs(location)
	if err != nil {
		folder = location
	}
	if address := endpoint.HTTP(location); address != nil {
		folder = "/" + address.Path
		join = func(folder string) string {
			sibling := *address
			sibling.Path, sibling.RawPath = filepath.Join(folder, name), ""
			return sibling.String()
		}
	}
	for parent := filepath.Dir(folder); parent != folder; folder, parent = parent, filepath.Dir(parent) {
		found = append(found, join(parent))
	}
	return found
}
