package column

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/when"
)

// Family is a group of types that take the same values. A Variant tries its
// members in this order.
type Family uint8

// The families. Those before Tuples are scalars.
const (
	Bools Family = iota
	Integers
	Decimals
	Floats
	Addresses // UUID too
	Enums
	Dates
	Moments
	Clocks
	Strings
	FixedStrings
	Tuples
	Arrays
	Maps
	Documents
	Variants
)

// Maker makes empty columns of one type. It is safe for concurrent use.
type Maker func() Column

// Type is a type that can be filled.
type Type struct {
	Make   Maker
	Family Family
	// Bare is the type without Nullable, LowCardinality and SimpleAggregateFunction.
	Bare string
	// Width is about the number of bytes that the type's zero takes.
	Width    int
	nullable bool
	// Parts are the types that an Array, a Map or a Tuple is made of, and Names those of
	// a Tuple's elements. Labels are an Enum's, by their numbers.
	Parts  []Type
	Names  []string
	Labels map[int]string
}

// Times says how a column reads times, at any depth.
type Times struct {
	// ServerZone is the zone of a type that names none.
	ServerZone string
	// Zone, unless empty, is the zone of a time that names none.
	Zone    string
	Layouts *when.Layouts
	Unit    Unit
	// OwnUnit says that Unit was set for this column, and not for all.
	OwnUnit bool
}

// Compile reads a type as system.columns spells it.
func Compile(typ string, times Times) (Type, error) {
	name, args, err := split(typ)
	if err != nil {
		return Type{}, err
	}
	s := spec{typ, name, args, times}
	switch name {
	case "Nullable", "LowCardinality", "SimpleAggregateFunction":
		return s.wrapper()
	case "Array", "Map", "Tuple", "Nested", "Variant", "Geometry":
		return s.composite()
	case "Point", "MultiPoint", "Ring", "LineString", "Polygon", "MultiLineString", "MultiPolygon":
		return s.geo()
	case "Date", "Date32", "DateTime", "DateTime64":
		return s.moment()
	case "JSON":
		return s.document()
	case "Dynamic":
		return s.made(Variants, 5, func() Column { return &dynamic{times: Times{ServerZone: times.ServerZone, Zone: times.Zone}} })
	default:
		return s.scalar()
	}
}

// spec is a type, taken apart.
type spec struct {
	typ, name string
	args      []string
	times     Times
}

func (s spec) made(family Family, width int, maker Maker) (Type, error) {
	return Type{Make: maker, Family: family, Bare: s.typ, Width: width}, nil
}

func (s spec) unknown() (Type, error) {
	return Type{}, fmt.Errorf("no message can hold a value of type %s", s.typ)
}

func (s spec) fixed(width int) fixed { return fixed{width: width, typ: s.typ} }

func (s spec) scalar() (Type, error) {
	switch s.name {
	case "String":
		return s.made(Strings, 5, func() Column { return &String{} })
	case "Bool":
		return s.made(Bools, 1, func() Column { return &boolean{s.fixed(1)} })
	case "UUID":
		return s.made(Addresses, 16, func() Column { return &uuid{s.fixed(16)} })
	case "IPv4", "IPv6":
		width := map[string]int{"IPv4": 4, "IPv6": 16}[s.name]
		return s.made(Addresses, width, func() Column { return &address{s.fixed(width)} })
	case "Float64", "Float32", "BFloat16":
		width := map[string]int{"Float64": 8, "Float32": 4, "BFloat16": 2}[s.name]
		return s.made(Floats, width, func() Column { return &float{s.fixed(width)} })
	case "FixedString":
		if width, ok := whole(s.args, 0, 1, 1<<24); ok {
			return s.made(FixedStrings, width, func() Column { return &fixedString{s.fixed(width)} })
		}
	case "Enum8", "Enum16":
		width := map[string]int{"Enum8": 1, "Enum16": 2}[s.name]
		if t, ok := parseEnum(s.args, 8*width); ok {
			made, err := s.made(Enums, width, func() Column { return &enum{fixed{width: width, typ: s.name}, t} })
			made.Labels = map[int]string{}
			for number, label := range t.labels {
				made.Labels[int(number)] = label
			}
			return made, err
		}
	case "Decimal":
		precision, ok := whole(s.args, 0, 1, 76)
		if scale, fits := whole(s.args, 1, 0, precision); ok && fits {
			return s.made(Decimals, precision/2+1, decimalMaker(s.typ, precision, scale))
		}
	case "Time", "Time64":
		return s.clock()
	default:
		return s.integer()
	}
	return s.unknown()
}

func (s spec) integer() (Type, error) {
	if strings.HasPrefix(s.name, "Interval") {
		return s.made(Integers, 8, integerMaker(s.typ, 64, true, 0))
	}
	name, unsigned := strings.CutPrefix(s.name, "U")
	for bits := 8; bits <= 256; bits *= 2 {
		if name == "Int"+strconv.Itoa(bits) {
			return s.made(Integers, bits/8, integerMaker(s.typ, bits, !unsigned, s.times.Unit))
		}
	}
	return s.unknown()
}

func (s spec) clock() (Type, error) {
	width, scale, unit := 4, 0, Seconds
	if s.name == "Time64" {
		var ok bool
		if scale, ok = whole(s.args, 0, 0, 9); !ok {
			return s.unknown()
		}
		width = 8
	}
	if s.times.OwnUnit && s.times.Unit != Days {
		unit = s.times.Unit
	}
	return s.made(Clocks, width, func() Column { return &clock{s.fixed(width), scale, unit, s.times.OwnUnit} })
}

func (s spec) moment() (Type, error) {
	t, family, width, zones := &momentType{Times: s.times}, Moments, 4, s.args
	switch s.name {
	case "Date":
		t.date, t.most, family, width = true, math.MaxUint16, Dates, 2
	case "Date32":
		t.date, t.least, t.most, family = true, firstDay, lastDay, Dates
	case "DateTime":
		t.most = math.MaxUint32
	default:
		var ok bool
		if t.scale, ok = whole(s.args, 0, 0, 9); !ok {
			return s.unknown()
		}
		var c Context
		// The greatest int64 is kept back, to stand for an overflow.
		t.least, t.most = c.ticks(firstDay*when.Day, 0, t.scale), c.ticks((lastDay+1)*when.Day, 0, t.scale)-1
		width, zones = 8, s.args[1:]
	}
	name := s.times.ServerZone
	if len(zones) > 0 {
		text, _, _ := scan.Unquote(nil, zones[0])
		name = string(text)
	}
	var err error
	if t.shown, err = when.LoadZone(name); err != nil {
		return Type{}, err
	}
	zone := t.shown
	if s.times.Zone != "" {
		if zone, err = when.LoadZone(s.times.Zone); err != nil {
			return Type{}, err
		}
	}
	return s.made(family, width, func() Column { return &moment{s.fixed(width), zone, t} })
}

func (s spec) wrapper() (Type, error) {
	if len(s.args) == 0 {
		return s.unknown()
	}
	t, err := Compile(s.args[len(s.args)-1], s.times)
	if err != nil {
		return Type{}, err
	}
	inner := t.Make
	switch s.name {
	case "Nullable":
		t.nullable, t.Width = true, t.Width+1
		t.Make = func() Column { return &nullable{inner: inner()} }
	case "LowCardinality":
		bare, err := Compile(t.Bare, s.times)
		if err != nil || t.Family >= Tuples {
			return s.unknown()
		}
		var first uint32
		if t.nullable {
			first = 1
		}
		t.Make = func() Column {
			return &Dictionary{keys: fixed{width: 1}, first: first, one: bare.Make().(Scalar), text: bare.Family == Strings}
		}
	}
	return t, nil
}

// parts are the types that a composite is made of.
type parts struct {
	types []Type
	names []string
	width int
}

func (s spec) parts(args []string) (parts, error) {
	var p parts
	for _, arg := range args {
		name, typ := splitNamed(arg)
		t, err := Compile(typ, s.times)
		if err != nil {
			return p, err
		}
		if p.types, p.width = append(p.types, t), p.width+t.Width; name != "" {
			p.names = append(p.names, name)
		}
	}
	return p, nil
}

func (p parts) tuple(typ string) *tuple {
	t := &tuple{typ: typ, names: p.names}
	for _, element := range p.types {
		t.elements = append(t.elements, element.Make())
	}
	return t
}

func (s spec) composite() (Type, error) {
	if s.name == "Geometry" {
		s.args = []string{"LineString", "MultiLineString", "MultiPolygon", "Point", "Polygon", "Ring"}
	}
	p, err := s.parts(s.args)
	if err != nil {
		return Type{}, err
	}
	t, err := s.compose(p)
	if t.Parts, t.Names = p.types, p.names; s.name == "Nested" {
		t.Parts, t.Names = []Type{{Family: Tuples, Parts: p.types, Names: p.names}}, nil
	}
	return t, err
}

func (s spec) compose(p parts) (Type, error) {
	switch n := len(p.types); {
	case n == 0 || n >= none && s.name == "Variant" || (len(p.names) != 0 && len(p.names) != n):
		return s.unknown()
	case s.name == "Array" && n == 1:
		return s.made(Arrays, 8, func() Column { return new(newArray(s.typ, p.types[0].Make(), p.width)) })
	case s.name == "Nested":
		return s.made(Arrays, 8, func() Column { return new(newArray(s.typ, p.tuple(s.typ), p.width)) })
	case s.name == "Tuple":
		return s.made(Tuples, p.width, func() Column { return p.tuple(s.typ) })
	case s.name == "Map" && n == 2:
		p.names = []string{"key", "value"}
		return s.made(Maps, 8, func() Column {
			pair := p.tuple("Tuple(key, value)")
			return &mapping{Array: newArray(s.typ, pair, p.width), keys: pair.elements[0], values: pair.elements[1]}
		})
	case s.name == "Variant" || s.name == "Geometry":
		t := newVariantType(s.typ, p.types)
		return s.made(Variants, 5, func() Column {
			v := &variant{variantType: t}
			for _, member := range p.types {
				v.addMember(member)
			}
			return v
		})
	}
	return s.unknown()
}

func (s spec) geo() (Type, error) {
	if s.name == "Point" {
		p, _ := s.parts([]string{"x Float64", "y Float64"})
		return s.made(Tuples, 16, func() Column {
			t := p.tuple(s.typ)
			t.shape = s.name
			return t
		})
	}
	element, _ := Compile(map[string]string{
		"MultiPoint": "Point", "Ring": "Point", "LineString": "Point",
		"Polygon": "Ring", "MultiLineString": "LineString", "MultiPolygon": "Polygon",
	}[s.name], s.times)
	return s.made(Arrays, 8, func() Column {
		a := newArray(s.typ, element.Make(), element.Width)
		a.shape = s.name
		return &a
	})
}

func (s spec) document() (Type, error) {
	var paths []string
	for _, arg := range s.args {
		if !strings.HasPrefix(arg, "SKIP ") && !strings.HasPrefix(arg, "max_dynamic_") {
			paths = append(paths, arg)
		}
	}
	p, err := s.parts(paths)
	if err != nil {
		return Type{}, err
	}
	if len(p.names) != len(p.types) {
		return s.unknown()
	}
	return s.made(Documents, 7, func() Column {
		d := &document{typ: s.name, typed: make(map[string]*typedPath, len(p.names))}
		for i, path := range p.names {
			d.typed[path] = &typedPath{p.types[i], p.types[i].Make()}
		}
		return d
	})
}
