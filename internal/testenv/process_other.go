//go:build !linux

package testenv

import "os/exec"

// Only Linux can tie a process to its parent, and only there do tests run as
// root as a matter of course.

func dieWithParent(*exec.Cmd) {}

func runAs(*exec.Cmd, int) {}
