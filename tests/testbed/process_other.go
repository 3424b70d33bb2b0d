//go:build !linux

package testbed

import "syscall"

// childAttributes leaves a child in its parent's group, so that Ctrl-C reaches it: only Linux can tie a child's
// life to its parent's.
func childAttributes() *syscall.SysProcAttr { return nil }
