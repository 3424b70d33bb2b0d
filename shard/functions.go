package shard

import (
	"crypto/md5" //nolint:gosec // It places rows as ClickHouse's halfMD5 does, and protects nothing.
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math/bits"
	"slices"

	xxhash32 "github.com/OneOfOne/xxhash"
	"github.com/cespare/xxhash/v2"
	"github.com/dchest/siphash"
	"github.com/dgryski/go-farm"
	"github.com/go-faster/city"
	"github.com/twmb/murmur3"
	"github.com/zeebo/xxh3"
)

// function is one of ClickHouse's hash functions, with one argument.
type function struct {
	// ofBytes hashes a value's bytes. It is nil where only numbers are taken.
	ofBytes reader
	// ofWord, if set, hashes the values that ClickHouse holds in a plain number.
	ofWord func(uint64) uint64
	// textOnly says that only strings are taken.
	textOnly bool
}

func functions() map[string]function {
	return map[string]function{
		"cityHash64":        {ofBytes: city.CH64, ofWord: intHash64},
		"farmFingerprint64": {ofBytes: farm.Fingerprint64, ofWord: intHash64},
		"intHash32":         {ofWord: intHash32},
		"intHash64":         {ofWord: intHash64},
		"sipHash64":         {ofBytes: func(v []byte) uint64 { return siphash.Hash(0, 0, v) }},
		"xxHash32":          {ofBytes: func(v []byte) uint64 { return uint64(xxhash32.Checksum32(v)) }},
		"xxHash64":          {ofBytes: xxhash.Sum64},
		"xxh3":              {ofBytes: xxh3.Hash},
		"murmurHash2_32":    {ofBytes: func(v []byte) uint64 { return uint64(murmur2x32(v, 0)) }},
		"murmurHash2_64":    {ofBytes: murmur2x64},
		"murmurHash3_32":    {ofBytes: func(v []byte) uint64 { return uint64(murmur3.Sum32(v)) }},
		"murmurHash3_64":    {ofBytes: murmur3x64},
		"kafkaMurmurHash":   {ofBytes: func(v []byte) uint64 { return uint64(murmur2x32(v, 0x9747b28c) &^ (1 << 31)) }},
		"halfMD5":           {ofBytes: halfMD5},
		"CRC32":             {ofBytes: func(v []byte) uint64 { return uint64(crc32.ChecksumIEEE(v)) }, textOnly: true},
	}
}

// Functions lists the hash functions that a Distributed table's key may use.
func Functions() []string { return slices.Sorted(maps.Keys(functions())) }

func functionReader(name Rule, t keyType) (reader, error) {
	f, known := functions()[string(name)]
	word := t.is(integer, boolean, date, dateTime, ipv4)
	switch {
	case !known:
		return nil, fmt.Errorf("this build does not know the rule %q. Upgrade sluice on this worker", name)
	case f.ofBytes == nil && word:
		return func(v []byte) uint64 { return f.ofWord(t.extended(v)) }, nil
	case f.ofBytes == nil, t.is(other), f.textOnly && !t.is(text, fixedText):
		return nil, fmt.Errorf("%s of a %s is not supported", name, t.name)
	case f.ofWord != nil && (word || t.is(float, enum)):
		return func(v []byte) uint64 { return f.ofWord(padded(v)) }, nil
	default:
		return f.ofBytes, nil
	}
}

// columnReader reads a bare key. ClickHouse widens one of up to 32 bits to a
// UInt32, which matters for negative values.
func columnReader(t keyType) (reader, error) {
	if !t.is(integer, boolean) {
		return nil, fmt.Errorf("a bare column must be an integer of up to 64 bits, and this one is %s", t.name)
	}
	return func(v []byte) uint64 {
		if len(v) <= 4 {
			return uint64(uint32(t.extended(v)))
		}
		return padded(v)
	}, nil
}

func halfMD5(v []byte) uint64 {
	sum := md5.Sum(v) //nolint:gosec // See the import.
	return binary.BigEndian.Uint64(sum[:])
}

func murmur3x64(v []byte) uint64 {
	a, b := murmur3.Sum128(v)
	return a ^ b
}

// intHash64 is MurmurHash3's finalizer, with ClickHouse's salt.
func intHash64(x uint64) uint64 {
	x ^= 0x4cf2d2baae6da887
	for _, m := range []uint64{0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53} {
		x = (x ^ x>>33) * m
	}
	return x ^ x>>33
}

// intHash32 is Thomas Wang's 64-to-32-bit mix, with ClickHouse's salt and rotations.
func intHash32(x uint64) uint64 {
	x ^= 0x75d9543de018bf45
	x = ^x + x<<18
	x = (x ^ bits.RotateLeft64(x, -31)) * 21
	x ^= bits.RotateLeft64(x, -11)
	x += x << 6
	return uint64(uint32(x ^ bits.RotateLeft64(x, -22)))
}

// murmur2x32 is Austin Appleby's MurmurHash2.
func murmur2x32(v []byte, seed uint32) uint32 {
	const m = 0x5bd1e995
	h := seed ^ uint32(len(v))
	for ; len(v) >= 4; v = v[4:] {
		k := binary.LittleEndian.Uint32(v) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(v) > 0 {
		h = (h ^ uint32(padded(v))) * m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}

// murmur2x64 is his MurmurHash64A, with a seed of 0.
func murmur2x64(v []byte) uint64 {
	const m = 0xc6a4a7935bd1e995
	h := uint64(len(v)) * m
	for ; len(v) >= 8; v = v[8:] {
		k := padded(v) * m
		h = (h ^ (k^k>>47)*m) * m
	}
	if len(v) > 0 {
		h = (h ^ padded(v)) * m
	}
	h = (h ^ h>>47) * m
	return h ^ h>>47
}
