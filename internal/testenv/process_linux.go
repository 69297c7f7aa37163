package testenv

import (
	"os/exec"
	"syscall"
)

// dieWithParent ends the process even if a timeout or panic skips the test's
// cleanup.
func dieWithParent(cmd *exec.Cmd) { attributes(cmd).Pdeathsig = syscall.SIGKILL }

func runAs(cmd *exec.Cmd, id int) {
	attributes(cmd).Credential = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
}

func attributes(cmd *exec.Cmd) *syscall.SysProcAttr {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	return cmd.SysProcAttr
}
