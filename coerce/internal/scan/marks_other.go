//go:build !amd64 || purego

package scan

// Prefetch does nothing here.
func Prefetch([]byte) {}

func mark(marks, text []byte) { markPortable(marks, text) }
