package formats

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/coerce"
	"sluice/coerce/avro"
	"sluice/coerce/protobuf"
	"sluice/coerce/schema"
	"sluice/infra/endpoint"
	"sluice/infra/registry"
)

func (c Config) fromFiles(ctx context.Context, log *slog.Logger) (coerce.Format, error) {
	files, err := registry.OpenFiles(c.Registry)
	if err != nil {
		return nil, err
	}
	if c.Format == Avro {
		s, err := readAll(ctx, files, c.Schema)
		if err != nil {
			return nil, err
		}
		return avro.New(s)
	}
	location, message := cutMessage(c.Schema[0])
	s, err := readAll(ctx, files, []string{location})
	if err != nil {
		return nil, err
	}
	imports := importer{files: files, location: location, schema: s, seen: map[string]bool{}, log: log}
	if err := imports.add(ctx, s.File); err != nil {
		return nil, err
	}
	return protobuf.New(s, message, c.ProtobufOptions)
}

// readAll reads a schema from the last location, and its references from the rest.
func readAll(ctx context.Context, files *registry.Files, locations []string) (*schema.Schema, error) {
	var all []schema.File
	for _, location := range locations {
		text, err := files.Read(ctx, location)
		if err != nil {
			return nil, err
		}
		if address := endpoint.HTTP(location); address != nil {
			location = address.Path // The name shows in errors, and the rest may hold a secret.
		}
		all = append(all, schema.File{Name: path.Base(location), Text: text})
	}
	return &schema.Schema{File: all[len(all)-1], References: all[:len(all)-1]}, nil
}

// cutMessage splits file.proto:Message. A URL's other colons are followed by no name.
func cutMessage(setting string) (location, message string) {
	if i := strings.LastIndexByte(setting, ':'); i >= 0 && protoreflect.FullName(strings.TrimPrefix(setting[i+1:], ".")).IsValid() {
		return setting[:i], setting[i+1:]
	}
	return setting, ""
}

// importer gathers all that a .proto file imports.
type importer struct {
	files    *registry.Files
	location string
	schema   *schema.Schema
	seen     map[string]bool
	log      *slog.Logger
}

func (im importer) add(ctx context.Context, file schema.File) error {
	names, err := protobuf.Imports(file)
	if err != nil {
		return err
	}
	for _, name := range names {
		if im.seen[name] {
			continue
		}
		if im.seen[name] = true; len(im.seen) > registry.MaxReferences {
			return fmt.Errorf("the schema imports more than %d files", registry.MaxReferences)
		}
		text, err := im.files.Import(ctx, im.location, name)
		if errors.Is(err, fs.ErrNotExist) {
			// If a type from it is used, compiling fails and names it.
			im.log.Debug("an import of the schema was not found", "import", name)
			continue
		}
		if err != nil {
			return err
		}
		imported := schema.File{Name: name, Text: text}
		if err := im.add(ctx, imported); err != nil {
			return err
		}
		im.schema.References = append(im.schema.References, imported)
	}
	return nil
}
