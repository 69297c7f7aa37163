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

// The test runs itself again, in a mount namespace if it can have one: as root,
// or else as the root of a user namespace.
func TestAFullDiskStopsWritesAndReadsGoOn(t *testing.T) {
	const variable = "BACKSTOP_TEST_SMALL_DISK"
	if where, dir, ok := strings.Cut(os.Getenv(variable), ":"); ok {
		fullDisk(t, dir, where == "private")
		return
	}
	for _, attr := range []*syscall.SysProcAttr{
		{Unshareflags: syscall.CLONE_NEWNS},
		{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		},
		nil,
	} {
		where := "private:"
		if attr == nil {
			where = "shared:"
		}
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), variable+"="+where+t.TempDir()), attr
		if out, err := cmd.CombinedOutput(); cmd.ProcessState != nil || attr == nil {
			t.Logf("%s", out)
			check(t, err)
			return
		}
	}
}

// fullDisk fills a 2 MiB tmpfs. Where nothing may be mounted, it has the kernel
// refuse the ledger's writes with a limit on the size of files.
func fullDisk(t *testing.T, dir string, private bool) {
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	fill := func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: limit.Max})) }
	free := func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }
	want := "disk I/O error"
	if private && syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=2m") == nil {
		ballast := filepath.Join(dir, "ballast")
		fill = func() {
			if err := os.WriteFile(ballast, make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("filling the disk: %v", err)
			}
		}
		free, want = func() { check(t, os.Remove(ballast)) }, "disk is full"
	}
	t.Log("writes are to fail with:", want)

	l := open(t, filepath.Join(dir, "backstop.db"))
	outage(t, l, fill, func() {
		if _, err := l.Insert(t.Context(), tool.Record{Key: "k"}, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Insert: %v", err)
		}
		if records := all(t, l, tool.Query{}); len(records) != 1 {
			t.Errorf("the full disk lists %+v", records)
		}
		free()
	})
}
