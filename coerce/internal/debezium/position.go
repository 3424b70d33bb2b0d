// Package debezium knows what Debezium's change events mean, beyond their rows.
package debezium

import (
	"cmp"
	"encoding/binary"
	"strconv"
	"strings"

	"sluice/coerce/internal/value"
)

// The connectors whose events differ from the rest.
const (
	PostgreSQL = "postgresql"
	MySQL      = "mysql"
	MariaDB    = "mariadb"
	MongoDB    = "mongodb"
)

// Connector is one of those constants, or else empty.
func Connector(event *value.Value) string {
	name := text(event.Get("source").Get("connector"))
	for _, known := range [...]string{PostgreSQL, MySQL, MariaDB, MongoDB} {
		if name == known {
			return known
		}
	}
	return ""
}

// Position orders the changes of one row. Versions are made of it and are stored, so no
// release may compute it otherwise.
type Position struct {
	// Log is the place in the source's log, and Step orders the changes at one place. A
	// change that is sent again has the same.
	Log, Step uint64
	// Sent is when the connector handled the event, in nanoseconds.
	Sent uint64
}

// Compare orders two positions.
func (p Position) Compare(other Position) int {
	return cmp.Or(p.ComparePlace(other), cmp.Compare(p.Sent, other.Sent))
}

// ComparePlace is Compare without the time of sending.
func (p Position) ComparePlace(other Position) int {
	return cmp.Or(cmp.Compare(p.Log, other.Log), cmp.Compare(p.Step, other.Step))
}

// versionBytes is how many of a UInt256's bytes a whole position takes.
const versionBytes = 24

// Version is the position as a number: all of it, or only its Log.
func (p Position) Version(whole bool, arena *value.Arena) value.Value {
	if !whole {
		return value.Value{Kind: value.Int, Int: int64(p.Log)}
	}
	room := arena.Room(versionBytes)[:0]
	for _, word := range [...]uint64{p.Sent, p.Step, p.Log} {
		room = binary.LittleEndian.AppendUint64(room, word)
	}
	return value.Value{Kind: value.Bytes, Hint: value.LittleEndian, Text: value.View(room)}
}

// OfVersion is the reverse of Version, from a number's Native bytes.
func OfVersion(whole bool, native []byte) Position {
	var room [versionBytes]byte
	copy(room[:], native)
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(room[8*i:]) }
	if !whole {
		return Position{Log: word(0)}
	}
	return Position{Sent: word(0), Step: word(1), Log: word(2)}
}

// PositionOf gives the zero position for an event that tells nothing. Floats says that
// its place may be too low: the change follows all that were sent before it.
func PositionOf(event *value.Value) (p Position, floats bool) {
	source := event.Get("source")
	p.Sent = max(number(event.Get("ts_ms"))*1e6, number(event.Get("ts_us"))*1e3, number(event.Get("ts_ns")))
	read := text(event.Get("op")) == "r"
	switch Connector(event) {
	case PostgreSQL:
		// The sequence holds the last commit before this transaction, and the change's own
		// place. A transaction that began before a snapshot and ended after it has only
		// the former to put it after the snapshot's rows. The first has not even that.
		commit, own, _ := strings.Cut(strings.Trim(text(source.Get("sequence")), "[]"), ",")
		p.Step = max(number(source.Get("lsn")), parse(own))
		p.Log, floats = max(p.Step, parse(commit)), commit == "null" && !read
	case MySQL, MariaDB:
		const posBits = 38
		file := text(source.Get("file"))
		p.Log = parse(file[strings.LastIndexByte(file, '.')+1:])<<posBits + number(source.Get("pos"))
	case MongoDB:
		// A first snapshot has no ord, and its time is not the log's.
		const ordBits = 30
		if !read || number(source.Get("ord")) > 0 {
			p.Log = number(source.Get("ts_ms"))/1e3<<ordBits + number(source.Get("ord"))
		}
	default:
		p.Log = p.Sent
	}
	return p, floats || p.Log == 0
}

func text(v *value.Value) string {
	if v == nil {
		return ""
	}
	return v.Text
}

// number is 0 for anything but a whole number that is not negative.
func number(v *value.Value) uint64 {
	if v != nil && v.Kind == value.Int {
		return uint64(max(v.Int, 0))
	}
	return parse(text(v))
}

func parse(digits string) uint64 {
	n, err := strconv.ParseUint(strings.Trim(digits, `" `), 10, 63)
	if err != nil {
		return 0
	}
	return n
}
