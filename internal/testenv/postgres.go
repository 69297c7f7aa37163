package testenv

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// nobody is the user and group that run PostgreSQL for root, whom it refuses.
const nobody = 65534

// Postgres starts a new PostgreSQL cluster. Its URL reaches an empty database as
// the superuser. Committed data outlives a restart. Making a cluster is slow,
// so share one between subtests.
func Postgres(t testing.TB) *Server {
	t.Helper()
	initdb, postgres := Program(t, "initdb"), Program(t, "postgres")

	dir, err := os.MkdirTemp("", "backstop-postgres") // t.TempDir is closed to other users
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	root := os.Geteuid() == 0
	if root {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, append(args, "-D", dir)...)
		cmd.Dir = dir
		if root {
			runAs(cmd, nobody)
		}
		return cmd
	}

	run(t, command(initdb, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"))
	return Start(t, Spec{
		Command: func(port string) *exec.Cmd {
			// -F turns off fsync, which only a crash of the whole machine needs.
			return command(postgres, "-h", "127.0.0.1", "-p", port, "-F", "-c", "unix_socket_directories=")
		},
		Ready: Logs("ready to accept connections"),
		URL:   "postgres://postgres@%s/postgres?sslmode=disable",
		Stop:  syscall.SIGQUIT, // immediate, but it takes its children and shared memory with it
	})
}
