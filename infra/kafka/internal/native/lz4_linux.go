//go:build !dynamic

package native

// The linker sends the bundled librdkafka's lz4 frames here. Its own reader guesses
// their size, unpacks each block into a buffer of its own, copies it out, and has a
// slow checksum. This one unpacks in place, with the same library's block decoder.
// It makes the same checks, and leaves whatever is unusual or wrong to the original.
// It earns its place while it saves 5% of the loader's CPU: run BenchmarkConsume with and
// without this file, and set the difference against the main workload of make bench.

/*
#cgo LDFLAGS: -Wl,--wrap=rd_kafka_lz4_decompress

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LZ4_decompress_safe(const char *in, char *out, int in_len, int room);
int __real_rd_kafka_lz4_decompress(void *broker, int proper, int64_t offset, char *in, size_t in_len, void **out, size_t *out_len);

static const uint32_t P1 = 2654435761u, P2 = 2246822519u, P3 = 3266489917u, P4 = 668265263u, P5 = 374761393u;

static inline uint32_t le32(const uint8_t *p) { return p[0] | p[1] << 8 | p[2] << 16 | (uint32_t)p[3] << 24; }
static inline uint32_t rotl(uint32_t x, int n) { return x << n | x >> (32 - n); }

static inline uint32_t lane(uint32_t sum, const uint8_t *p) {
	sum = rotl(sum + le32(p) * P2, 13) * P1;
	// This keeps the compiler from vectorizing the lanes, which is slower.
	__asm__("" : "+r"(sum));
	return sum;
}

static uint32_t xxh32(const uint8_t *p, size_t len) {
	const uint8_t *end = p + len;
	uint32_t h = P5;
	if (len >= 16) {
		uint32_t a = P1 + P2, b = P2, c = 0, d = -P1;
		for (; end - p >= 16; p += 16) a = lane(a, p), b = lane(b, p + 4), c = lane(c, p + 8), d = lane(d, p + 12);
		h = rotl(a, 1) + rotl(b, 7) + rotl(c, 12) + rotl(d, 18);
	}
	for (h += len; end - p >= 4; p += 4) h = rotl(h + le32(p) * P3, 17) * P4;
	for (; p < end; p++) h = rotl(h + *p * P5, 11) * P1;
	h = (h ^ h >> 15) * P2;
	h = (h ^ h >> 13) * P3;
	return h ^ h >> 16;
}

enum { HEADER = 7, VERSION_1_INDEPENDENT = 0x60, CHECKSUMMED = 0x04, MOST_RATIO = 255, MOST_ROOM = 64 << 20 };
static const uint32_t MAGIC = 0x184D2204, STORED = 1u << 31;

// room returns a bound on what the blocks hold, or 0 unless they end exactly at end.
static size_t room(const uint8_t *p, const uint8_t *end, size_t block_most) {
	size_t total = 0;
	while (end - p >= 4) {
		size_t len = le32(p) & ~STORED;
		if (le32(p) == 0) return p + 4 == end ? total : 0;
		p += 4;
		if (len > (size_t)(end - p) || len > block_most) return 0;
		total += len * MOST_RATIO < block_most ? len * MOST_RATIO : block_most;
		p += len;
	}
	return 0;
}

// unpack reads the frames that Kafka's clients write, and returns NULL for any other.
static void *unpack(const uint8_t *in, size_t in_len, size_t *out_len) {
	if (in_len < HEADER + 8 || le32(in) != MAGIC) return NULL;
	uint8_t flags = in[4], size_code = in[5];
	if ((flags & ~CHECKSUMMED) != VERSION_1_INDEPENDENT || (size_code & ~0x30) != 0x40) return NULL;
	if (in[6] != (uint8_t)(xxh32(in + 4, 2) >> 8)) return NULL;
	const uint8_t *p = in + HEADER, *end = in + in_len - (flags & CHECKSUMMED ? 4 : 0);
	size_t block_most = (size_t)1 << (8 + 2 * (size_code >> 4)), most = room(p, end, block_most), len = 0;
	char *out = most > 0 && most <= MOST_ROOM ? malloc(most) : NULL;
	if (!out) return NULL;
	for (uint32_t word; (word = le32(p)) != 0; p += 4 + (word & ~STORED)) {
		int n = word & ~STORED;
		if (word & STORED) memcpy(out + len, p + 4, n);
		else n = LZ4_decompress_safe((const char *)p + 4, out + len, n, most - len < block_most ? most - len : block_most);
		// A block that overran its share would leave a stored one without room.
		if (n < 0 || (size_t)n > (size_t)(word & ~STORED) * MOST_RATIO) goto wrong;
		len += n;
	}
	if (len == 0 || (flags & CHECKSUMMED && le32(end) != xxh32((uint8_t *)out, len))) goto wrong;
	*out_len = len;
	void *fitted = realloc(out, len);
	return fitted ? fitted : out;
wrong:
	free(out);
	return NULL;
}

int __wrap_rd_kafka_lz4_decompress(void *broker, int proper, int64_t offset, char *in, size_t in_len, void **out, size_t *out_len) {
	if ((*out = unpack((const uint8_t *)in, in_len, out_len))) return 0;
	return __real_rd_kafka_lz4_decompress(broker, proper, offset, in, in_len, out, out_len);
}
*/
import "C"

import "unsafe"

// unpackLZ4 is the reader above, for its tests, which cannot call C. It returns nil
// for a frame that is left to librdkafka.
func unpackLZ4(frame []byte) []byte {
	var n C.size_t
	out := C.unpack((*C.uint8_t)(unsafe.SliceData(frame)), C.size_t(len(frame)), &n)
	if out == nil {
		return nil
	}
	defer C.free(out)
	return C.GoBytes(out, C.int(n))
}
