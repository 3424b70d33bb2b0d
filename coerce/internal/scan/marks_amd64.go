//go:build !purego

package scan

// mark is markPortable in SSE2, which every amd64 has.
//
//go:noescape
func mark(marks, text []byte)

// Prefetch starts to bring the start of a text into the cache. A message was last
// touched by another thread, and waiting for it costs as much as scanning it.
//
//go:noescape
func Prefetch(text []byte)
