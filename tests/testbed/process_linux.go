package testbed

import "syscall"

// childAttributes makes a child die with its parent, and keeps the signals of its group away from the parent.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
