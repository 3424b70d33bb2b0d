package protobuf

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"sluice/coerce/schema"
)

// Imports lists the files that a schema imports, but for those that are built in.
func Imports(file schema.File) ([]string, error) {
	parsed, err := parse(file)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(parsed.GetDependency(), func(name string) bool {
		_, err := builtIn(name)
		return err == nil
	}), nil
}

// link compiles a schema. An import that is nowhere to be had is taken as empty:
// many bring only options, which do not change how a message is read.
func link(s *schema.Schema) (protoreflect.FileDescriptor, error) {
	files := append(slices.Clone(s.References), s.File)
	var missing []string
	resolve := func(name string) (protocompile.SearchResult, error) {
		if found, err := builtIn(name); err == nil && name != s.Name {
			return found, nil
		}
		file := schema.File{Name: name, Text: `syntax = "proto3";`}
		if i := slices.IndexFunc(files, func(f schema.File) bool { return f.Name == name }); i >= 0 {
			file = files[i]
		} else {
			missing = append(missing, name)
		}
		parsed, err := parse(file)
		return protocompile.SearchResult{Proto: parsed}, err
	}
	compiler := protocompile.Compiler{Resolver: protocompile.ResolverFunc(resolve), MaxParallelism: 1}
	linked, err := compiler.Compile(context.Background(), s.Name)
	switch {
	case err != nil && len(missing) > 0:
		return nil, fmt.Errorf("%w; these imports were not found: %s", err, strings.Join(missing, ", "))
	case err != nil:
		return nil, err
	}
	return linked[0], nil
}

// parse reads a file, and keeps only what decides how messages are read.
func parse(file schema.File) (*descriptorpb.FileDescriptorProto, error) {
	errs := reporter.NewHandler(nil)
	tree, err := parser.Parse(file.Name, strings.NewReader(file.Text), errs)
	if err != nil {
		return nil, err
	}
	// Validation would refuse the map_entry option, which the Java serializer writes out.
	result, err := parser.ResultFromAST(tree, false, errs)
	if err != nil {
		return nil, err
	}
	parsed := result.FileDescriptorProto()
	parsed.Service, parsed.Extension = nil, nil
	if o := parsed.GetOptions(); o != nil {
		o.UninterpretedOption = needed(o.GetUninterpretedOption())
	}
	return parsed, strip(parsed.GetMessageType(), parsed.GetEnumType())
}

func strip(messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) error {
	for _, enum := range enums {
		if len(enum.GetValue()) == 0 {
			return fmt.Errorf("the enum %s has no values", enum.GetName())
		}
		if o := enum.GetOptions(); o != nil {
			o.UninterpretedOption = needed(o.GetUninterpretedOption())
		}
		for _, v := range enum.GetValue() {
			v.Options = nil
		}
	}
	for _, m := range messages {
		if err := errors.Join(stripMessage(m), strip(m.GetNestedType(), m.GetEnumType())); err != nil {
			return err
		}
	}
	return nil
}

func stripMessage(m *descriptorpb.DescriptorProto) error {
	entry := m.GetOptions().GetMapEntry() || slices.ContainsFunc(m.GetOptions().GetUninterpretedOption(), func(o *descriptorpb.UninterpretedOption) bool {
		return optionName(o) == "map_entry" && o.GetIdentifierValue() == "true"
	})
	m.Options, m.Extension, m.ExtensionRange = nil, nil, nil
	if entry {
		m.Options = &descriptorpb.MessageOptions{MapEntry: proto.Bool(true)}
	}
	for _, oneof := range m.GetOneofDecl() {
		oneof.Options = nil
	}
	numbers := map[int32]bool{}
	for _, f := range m.GetField() {
		if numbers[f.GetNumber()] {
			return fmt.Errorf("two fields of %s have the number %d", m.GetName(), f.GetNumber())
		}
		numbers[f.GetNumber()] = true
		if o := f.GetOptions(); o != nil {
			o.UninterpretedOption = needed(o.GetUninterpretedOption())
		}
	}
	if entry && (len(numbers) != 2 || !numbers[1] || !numbers[2]) {
		return fmt.Errorf("the map entry %s must have a key and a value, numbered 1 and 2", m.GetName())
	}
	return nil
}

func needed(options []*descriptorpb.UninterpretedOption) []*descriptorpb.UninterpretedOption {
	return slices.DeleteFunc(options, func(o *descriptorpb.UninterpretedOption) bool {
		name := optionName(o)
		return name != "default" && name != "features" && name != "allow_alias" && name != "json_name" ||
			slices.ContainsFunc(o.GetName(), (*descriptorpb.UninterpretedOption_NamePart).GetIsExtension)
	})
}

func optionName(o *descriptorpb.UninterpretedOption) string { return o.GetName()[0].GetNamePart() }

// builtIn finds the files that serializers take for granted, and never register.
func builtIn(name string) (protocompile.SearchResult, error) {
	if name == "confluent/type/decimal.proto" || name == "confluent/types/decimal.proto" {
		const text = `syntax = "proto3"; package confluent.type;
			message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	}
	return protocompile.WithStandardImports(protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
		for _, file := range googleTypes() {
			if file.Path() == name {
				return protocompile.SearchResult{Desc: file}, nil
			}
		}
		return protocompile.SearchResult{}, fs.ErrNotExist
	})).FindFileByPath(name)
}
