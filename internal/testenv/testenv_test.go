package testenv

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// A verdict records how a helper ended its test.
type verdict struct {
	testing.TB
	got string
}

func (v *verdict) Skipf(format string, args ...any)  { v.end("skip: "+format, args) }
func (v *verdict) Fatalf(format string, args ...any) { v.end("fail: "+format, args) }

func (v *verdict) end(format string, args []any) {
	v.got = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestAMissingProgramSkipsButFailsInCI(t *testing.T) {
	for _, c := range []struct{ ci, variable, want string }{
		{"", "", "skip: no-such is not installed: put it on PATH or set BACKSTOP_TEST_NO_SUCH"},
		{"true", "", "fail: no-such is not installed"},
		{"", "./mistyped", "fail: BACKSTOP_TEST_NO_SUCH: "},
		{"true", "go", "found"},
	} {
		t.Setenv("CI", c.ci)
		t.Setenv("BACKSTOP_TEST_NO_SUCH", c.variable)
		v := &verdict{TB: t, got: "found"}
		var wg sync.WaitGroup
		wg.Go(func() { Program(v, "no-such") })
		wg.Wait()
		if !strings.HasPrefix(v.got, c.want) {
			t.Errorf("%+v: got %q", c, v.got)
		}
	}
}

func TestRedisIsKilledRestartedAndStopped(t *testing.T) {
	Program(t, "redis-server")
	var s *Server
	t.Run("in a test", func(t *testing.T) {
		s = Redis(t)
		addr := s.Addr
		s.Kill()
		if _, err := net.Dial("tcp", addr); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("dial after Kill: %v, want it refused", err)
		}
		s.Restart()
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "PING\r\n")
		if got, err := bufio.NewReader(conn).ReadString('\n'); got != "+PONG\r\n" {
			t.Errorf("PING: %q, %v", got, err)
		}
	})
	if s != nil && s.Process().Signal(syscall.Signal(0)) == nil {
		t.Error("the server outlived its test")
	}
}

func TestPostgresKeepsCommittedDataThroughAKill(t *testing.T) {
	psql := Program(t, "psql")
	s := Postgres(t)
	query := func(sql string) string { return run(t, exec.Command(psql, "-XAtc", sql, s.URL)) }
	query("create table kept as select 42")
	s.Restart()
	if got := query("table kept"); got != "42\n" {
		t.Errorf("after a restart the table holds %q, want 42", got)
	}
}

func TestLlamaEnforcesItsKeyAndWindow(t *testing.T) {
	s := Llama(t, LlamaOptions{Key: "right", Context: 256})
	for _, c := range []struct{ key, prompt, want string }{
		{"right", "hi", `"completion_tokens":4`},
		{"wrong", "hi", "authentication_error"},
		{"right", strings.Repeat("x", 300), `"n_ctx":256`},
	} {
		body := fmt.Sprintf(`{"max_tokens":4,"messages":[{"role":"user","content":%q}]}`, c.prompt)
		req, err := http.NewRequest(http.MethodPost, s.URL+"/v1/chat/completions", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		req.Header.Set("Authorization", "Bearer "+c.key)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if !strings.Contains(string(got), c.want) {
			t.Errorf("got %s, %v; want %s in it", got, err, c.want)
		}
	}
}

func TestBackstopBuildsACommandThatRuns(t *testing.T) {
	if help := run(t, exec.Command(Backstop(t), "--help")); !strings.Contains(help, "LLM") {
		t.Errorf("help text: %q", help)
	}
}
