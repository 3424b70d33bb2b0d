//go:build !amd64 || purego

package scan

func mark(marks, text []byte) { markPortable(marks, text) }
