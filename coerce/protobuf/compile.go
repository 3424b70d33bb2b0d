package protobuf

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/genproto/googleapis/type/localized_text"
	"google.golang.org/genproto/googleapis/type/phone_number"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"sluice/coerce"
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
		} else if found, ok := lastResort(name); ok {
			return found, nil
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
// It takes proto2, proto3 and edition 2023, as text or as a descriptor in base64.
func parse(file schema.File) (*descriptorpb.FileDescriptorProto, error) {
	read := parseText
	// No text that declares anything is base64.
	if raw, err := base64.StdEncoding.DecodeString(file.Text); err == nil && len(raw) > 0 {
		file.Text, read = string(raw), parseDescriptor
	}
	parsed, err := read(file)
	if err != nil {
		return nil, err
	}
	parsed.Service, parsed.Extension = nil, nil
	if o := parsed.GetOptions(); o != nil {
		o.UninterpretedOption = needed(o.GetUninterpretedOption())
	}
	return parsed, strip(parsed.GetMessageType(), parsed.GetEnumType())
}

// parseDescriptor reads a compiled file, which is what the serializers for Python and
// .NET register. Confluent's registry turns it into text, and others give it back.
func parseDescriptor(file schema.File) (*descriptorpb.FileDescriptorProto, error) {
	parsed := new(descriptorpb.FileDescriptorProto)
	err := proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: coerce.MaxDepth}.Unmarshal([]byte(file.Text), parsed)
	if err == nil {
		parsed.Name, parsed.SourceCodeInfo, parsed.Service, parsed.Extension = &file.Name, nil, nil, nil
		// The linker trusts a descriptor to be one that a parser has made.
		_, err = protodesc.FileOptions{AllowUnresolvable: true}.New(parsed, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is base64, but not of a Protobuf descriptor: %w", file.Name, err)
	}
	return parsed, nil
}

func parseText(file schema.File) (*descriptorpb.FileDescriptorProto, error) {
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
	return result.FileDescriptorProto(), nil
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
			keepMeta(o)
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

func optionName(o *descriptorpb.UninterpretedOption) string {
	if len(o.GetName()) == 0 {
		return ""
	}
	return o.GetName()[0].GetNamePart()
}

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

// lastResort finds the files that only some serializers take for granted. A schema's
// own copy goes first, and stays a part of its hash.
func lastResort(name string) (found protocompile.SearchResult, ok bool) {
	switch name {
	case "google/type/phone_number.proto":
		found.Desc = phone_number.File_google_type_phone_number_proto
	case "google/type/localized_text.proto":
		found.Desc = localized_text.File_google_type_localized_text_proto
	case "confluent/type/variant.proto":
		found.Source = strings.NewReader(`syntax = "proto3"; package confluent.type; message Variant { bytes metadata = 1; bytes value = 2; }`)
	case "additionalTypes/decimal.proto": // Glue's and Apicurio's
		found.Source = strings.NewReader(`syntax = "proto3"; package additionalTypes;
			message Decimal { int64 units = 1; int32 fraction = 2; uint32 precision = 3; int32 scale = 4; }`)
	default:
		return found, false
	}
	return found, true
}
