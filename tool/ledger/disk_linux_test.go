package ledger

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/backstop/backstop/tool"
)

// The test runs itself again in a private mount namespace, on a 2 MiB tmpfs.
func TestAFullDiskStopsWritesAndReadsGoOn(t *testing.T) {
	const variable = "BACKSTOP_TEST_SMALL_DISK"
	dir := os.Getenv(variable)
	if dir == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil || strings.Contains(string(out), "--- SKIP") {
			t.Skipf("this system allows no private mount: %v\n%s", err, out)
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}

	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=2m"); err != nil {
		t.Skip(err)
	}
	l, ballast := open(t, filepath.Join(dir, "backstop.db")), filepath.Join(dir, "ballast")
	outage(t, l, func() {
		if err := os.WriteFile(ballast, make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("filling the disk: %v", err)
		}
	}, func() {
		if _, err := l.Insert(t.Context(), tool.Record{Key: "k"}, 0); err == nil || !strings.Contains(err.Error(), "disk is full") {
			t.Errorf("Insert: %v", err)
		}
		if records := all(t, l, tool.Query{}); len(records) != 1 {
			t.Errorf("the full disk lists %+v", records)
		}
		check(t, os.Remove(ballast))
	})
}
