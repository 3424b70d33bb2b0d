//go:build !purego

package scan

// mark is markPortable in SSE2, which every amd64 has.
//
//go:noescape
func mark(marks, text []byte)
