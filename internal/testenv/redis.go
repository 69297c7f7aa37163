package testenv

import (
	"os/exec"
	"testing"
)

// Redis starts an empty redis-server, whose URL is redis://ADDR. It saves
// nothing, so a restart empties it.
func Redis(t testing.TB) *Server {
	t.Helper()
	program, dir := Program(t, "redis-server"), t.TempDir()
	return Start(t, Spec{
		Command: func(port string) *exec.Cmd {
			return exec.Command(program, "--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", "")
		},
		Ready: Logs("Ready to accept connections"),
		URL:   "redis://%s",
	})
}
