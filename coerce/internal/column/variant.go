package column

import (
	"encoding/binary"
	"slices"

	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// none is the choice of a row that is NULL.
const none = 255

// choices says for each row which of several columns has its value.
type choices struct {
	members []Column
	// widths has about the number of bytes that each member's zero takes.
	widths []int
	chosen []byte
	// places holds each row's index in its member.
	places []uint32
	counts []uint32
}

func (u *choices) addMember(t Type) {
	u.members, u.widths, u.counts = append(u.members, t.Make()), append(u.widths, t.Width), append(u.counts, 0)
}

// offer adds a row if a member takes the value, as Context.Try does.
func (u *choices) offer(member int, v *value.Value, whole bool, c *Context) bool {
	ok := !c.Over() && c.Spend(u.widths[member]) && c.Try(u.members[member], v, whole)
	if ok {
		u.choose(member)
	}
	return ok
}

// choose ends a row whose value has been added to that member.
func (u *choices) choose(member int) {
	u.chosen, u.places = append(u.chosen, byte(member)), append(u.places, u.counts[member])
	u.counts[member]++
}

func (u *choices) AppendZero() { u.chosen, u.places = append(u.chosen, none), append(u.places, 0) }

// copyRows is Copy, where here gives the member that stands for one of other's.
func (u *choices) copyRows(other *choices, from, to int, here func(member int) int) {
	for row := from; row < to; row++ {
		if other.chosen[row] == none {
			u.AppendZero()
			continue
		}
		member, place := here(int(other.chosen[row])), int(other.places[row])
		u.members[member].Copy(other.members[other.chosen[row]], place, place+1)
		u.choose(member)
	}
}

func (u *choices) Len() int { return len(u.chosen) }

func (u *choices) Truncate(rows int) {
	for _, member := range u.chosen[rows:] {
		if member != none {
			u.counts[member]--
		}
	}
	u.chosen, u.places = u.chosen[:rows], u.places[:rows]
	for i, member := range u.members {
		member.Truncate(int(u.counts[i]))
	}
}

func (u *choices) Size() (used, held int) {
	used, held = Sizes(u.members)
	return used + 5*len(u.chosen), held + 5*cap(u.chosen)
}

// plainChoices starts a Variant whose choices take a byte each.
func plainChoices(dst []byte) []byte { return binary.LittleEndian.AppendUint64(dst, 0) }

// variant is a Variant or Geometry column. Its members are in the server's order.
type variant struct {
	choices
	*variantType
}

type variantType struct {
	typ      string
	families []Family
	// order lists the members in the order in which they are tried.
	order []int
	// shapes says that only GeoJSON can tell the members apart.
	shapes bool
}

func newVariantType(typ string, members []Type) *variantType {
	t := &variantType{typ: typ, shapes: typ == "Geometry"}
	for i, member := range members {
		t.families, t.order = append(t.families, member.Family), append(t.order, i)
	}
	slices.SortStableFunc(t.order, func(i, j int) int {
		a, b := members[i], members[j]
		switch {
		case a.Family != b.Family:
			return int(a.Family) - int(b.Family)
		case a.Family == Floats:
			// The widest float loses least. Any other type takes all or nothing.
			return b.Width - a.Width
		default:
			return a.Width - b.Width
		}
	})
	return t
}

// Append takes the first member of the value's own kind that keeps all of it; else
// a String, which loses nothing; else the first member that takes it at all.
func (u *variant) Append(v *value.Value, c *Context) Outcome {
	if v.Kind == value.Null {
		u.AppendZero()
		return Stored
	}
	if u.shapes {
		if v = c.open(v); v.Get("coordinates") == nil {
			return c.refuse(v, u.typ, "it is not GeoJSON")
		}
	}
	guess := scan.Guess(c.Arena, v)
	own := familiesOf(guess)
	if u.try(own, guess, true, c) || u.try(1<<Strings, v, true, c) || u.try(own, guess, false, c) || u.try(^own, v, false, c) {
		return Stored
	}
	return c.refuse(v, u.typ, "")
}

// try gives the value to the first member of these families that takes it.
func (u *variant) try(families uint32, v *value.Value, whole bool, c *Context) bool {
	for _, member := range u.order {
		if families&(1<<u.families[member]) != 0 && u.offer(member, v, whole, c) {
			return true
		}
	}
	return false
}

// familiesOf returns the set of families that hold values of v's kind.
func familiesOf(v *value.Value) uint32 {
	switch v.Kind {
	case value.Bool:
		return 1 << Bools
	case value.Int, value.Uint, value.Number, value.Decimal:
		if v.Kind == value.Number && !isInteger(v.Text) {
			return 1<<Decimals | 1<<Floats
		}
		return 1<<Integers | 1<<Decimals | 1<<Floats
	case value.Float32, value.Float64:
		return 1 << Floats
	case value.String, value.Label:
		if new(numeral).parse(v.Text) {
			return 1<<Strings | 1<<FixedStrings
		}
		return 1<<Addresses | 1<<Enums | 1<<Dates | 1<<Moments | 1<<Clocks | 1<<Strings | 1<<FixedStrings
	case value.Bytes:
		return 1<<Strings | 1<<FixedStrings
	case value.Instant, value.Wall:
		return 1 << Moments
	case value.Date:
		return 1 << Dates
	case value.Clock:
		return 1 << Clocks
	case value.Array:
		return 1<<Tuples | 1<<Arrays
	default:
		return 1<<Tuples | 1<<Maps | 1<<Documents
	}
}

func (u *variant) Copy(src Column, from, to int) {
	u.copyRows(&src.(*variant).choices, from, to, func(member int) int { return member })
}

func (u *variant) Prefix(dst []byte) []byte   { return prefixes(plainChoices(dst), u.members) }
func (u *variant) Data(dst [][]byte) [][]byte { return allData(append(dst, u.chosen), u.members) }
