package scan

import "encoding/binary"

// block is the number of bytes that are marked at a time.
const block = 64

// markPortable sets a bit in marks for each byte of text that a string cannot
// simply hold: a quote, a backslash, a control, or a byte that is not ASCII. The
// length of text is a multiple of block.
func markPortable(marks, text []byte) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for i := range marks[:len(text)/8] {
		word := binary.LittleEndian.Uint64(text[8*i:])
		// On seven bits a sum cannot carry into the next byte, so each test is exact.
		low := word &^ highs
		plain := ((low ^ '"'*ones) + 0x7f*ones) & ((low ^ '\\'*ones) + 0x7f*ones) & (low + (0x80-' ')*ones) &^ word
		marks[i] = byte((^plain & highs) * 0x0002040810204081 >> 56)
	}
}
