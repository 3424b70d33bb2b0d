//go:build !linux || dynamic

package native

// AllowUnpacked does nothing where the linker cannot reach into librdkafka.
func AllowUnpacked(int) {}
