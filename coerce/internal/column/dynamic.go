package column

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// dynamic is a Dynamic column: a Variant of the types that its values have shown.
// dynamicType has fewer than 200 results, so a byte can choose among them.
type dynamic struct {
	choices
	types []string
	times Times
}

func (d *dynamic) Append(v *value.Value, c *Context) Outcome {
	if v.Kind == value.Null {
		d.AppendZero()
		return Stored
	}
	v = scan.Guess(c.Arena, v)
	if !d.offer(d.member(dynamicType(v)), v, false, c) {
		return Wrong
	}
	return Stored
}

func (d *dynamic) member(typ string) int {
	if at := slices.Index(d.types, typ); at >= 0 {
		return at
	}
	made, err := Compile(typ, d.times)
	if err != nil {
		panic("column: cannot make the inferred type " + typ + ": " + err.Error())
	}
	d.types = append(d.types, typ)
	d.addMember(made)
	return len(d.types) - 1
}

func dynamicType(v *value.Value) string {
	if v.Kind != value.Array {
		return TypeOf(v)
	}
	element := ""
	for m := v.First; m != nil; m = m.Next {
		if m.Kind == value.Null {
			continue
		}
		if m.Kind == value.Array || m.Kind == value.Cell || (element != "" && element != TypeOf(m)) {
			return "Array(Dynamic)"
		}
		element = TypeOf(m)
	}
	switch element {
	case "":
		return "Array(Nullable(String))"
	case "JSON":
		return "Array(JSON)"
	default:
		return "Array(Nullable(" + element + "))"
	}
}

func isInteger(number string) bool { return !strings.ContainsAny(number, ".eE") }

// TypeOf names a type that holds a value which is no array and no null. Text stays
// text, and so does a number that no other type holds.
func TypeOf(v *value.Value) string {
	switch v.Kind {
	case value.Bool:
		return "Bool"
	case value.Int:
		return "Int64"
	case value.Uint:
		return "UInt64"
	case value.Float32:
		return "Float32"
	case value.Float64:
		return "Float64"
	case value.Number, value.Decimal:
		return numberType(v)
	case value.Instant, value.Wall:
		if v.Nanos%1000 != 0 {
			return "DateTime64(9)"
		}
		return "DateTime64(6)"
	case value.Date:
		return "Date32"
	case value.Object, value.Map:
		return "JSON"
	default:
		return "String"
	}
}

func numberType(v *value.Value) string {
	var n numeral
	n.parse(v.Text)
	const most = 76
	if v.Kind == value.Decimal && len(n.whole)+len(n.fraction) <= most {
		return "Decimal(76, " + strconv.Itoa(len(n.fraction)) + ")"
	}
	if v.Kind == value.Number && !isInteger(v.Text) && !math.IsInf(n.float(64), 0) {
		return "Float64"
	}
	size, _, _ := n.scaled(0)
	switch {
	case v.Kind == value.Decimal || !isInteger(v.Text) || len(n.whole) > most:
		return "String"
	case !size.above(&wide{math.MaxInt64}) || (n.negative && size == wide{1 << 63}):
		return "Int64"
	case !size.above(&wide{math.MaxUint64}) && !n.negative:
		return "UInt64"
	default:
		return "Int256"
	}
}

func (d *dynamic) Copy(src Column, from, to int) {
	other := src.(*dynamic)
	d.copyRows(&other.choices, from, to, func(member int) int { return d.member(other.types[member]) })
}

// sharedVariant is a member that every Dynamic has on the wire. It stays empty.
const sharedVariant = "SharedVariant"

// sent returns the types in use, in the server's order, and their columns.
func (d *dynamic) sent() (types []string, columns []Column) {
	for i, typ := range d.types {
		if d.counts[i] > 0 {
			types = append(types, typ)
		}
	}
	slices.Sort(types)
	for _, typ := range types {
		columns = append(columns, d.members[slices.Index(d.types, typ)])
	}
	return types, columns
}

func (d *dynamic) Prefix(dst []byte) []byte {
	const version = 1
	types, columns := d.sent()
	dst = binary.LittleEndian.AppendUint64(dst, version)
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(types))), uint64(len(types)))
	for _, typ := range types {
		dst = append(binary.AppendUvarint(dst, uint64(len(typ))), typ...)
	}
	return prefixes(plainChoices(dst), columns)
}

func (d *dynamic) Data(dst [][]byte) [][]byte {
	types, columns := d.sent()
	types = append(types, sharedVariant)
	slices.Sort(types)
	onWire := [256]byte{none: none}
	for i, typ := range d.types {
		onWire[i] = byte(slices.Index(types, typ))
	}
	chosen := make([]byte, len(d.chosen))
	for row, member := range d.chosen {
		chosen[row] = onWire[member]
	}
	return allData(append(dst, chosen), columns)
}
