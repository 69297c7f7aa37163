package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/backstop/backstop/internal/testenv/tinymodel"
)

// LlamaOptions are the settings of a llama-server.
type LlamaOptions struct {
	Key     string // the API key it demands; none if empty
	Context int    // its context window, up to 8192 tokens; 512 if zero
}

// Llama starts a llama-server on the model of package tinymodel, which it calls
// "tiny". Its URL has no path. It answers one request at a time.
func Llama(t testing.TB, o LlamaOptions) *Server {
	t.Helper()
	program := Program(t, "llama-server")
	model := filepath.Join(t.TempDir(), "tiny.gguf")
	if err := os.WriteFile(model, tinymodel.GGUF(), 0o600); err != nil {
		t.Fatal(err)
	}
	return Start(t, Spec{
		Command: func(port string) *exec.Cmd {
			cmd := exec.Command(program, "--model", model, "--alias", "tiny", "--host", "127.0.0.1", "--port", port,
				"--ctx-size", strconv.Itoa(cmp.Or(o.Context, 512)), "--parallel", "1", "--threads", "1", "--no-webui", "--offline")
			if o.Key != "" {
				cmd.Args = append(cmd.Args, "--api-key", o.Key)
			}
			return cmd
		},
		Ready: Answers("/health"),
	})
}
