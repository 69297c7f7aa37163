package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/openai/openai-go/v3/option"
)

func isMissing(err error) bool {
	return errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist)
}

// gateway writes files to a new folder, runs a command there that listens on
// the port it is given, and returns its URL.
func gateway(ctx context.Context, files map[string]string, env []string, command func(port string) []string) (url string, stop func(), err error) {
	dir, err := os.MkdirTemp("", "faults")
	if err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	exited := make(chan struct{})
	defer func() {
		if err != nil {
			cancel()
			_ = os.RemoveAll(dir)
		}
	}()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return "", nil, err
		}
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address := free.Addr().String()
	free.Close()

	var output strings.Builder
	args := command(strings.TrimPrefix(address, "127.0.0.1:"))
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = dir, append(os.Environ(), env...), &output, time.Second
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	go func() {
		_ = cmd.Wait() // we kill it
		close(exited)
	}()
	for giveUp := time.After(3 * time.Minute); ; {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return "http://" + address, func() { cancel(); <-exited; _ = os.RemoveAll(dir) }, nil
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-exited:
			return "", nil, fmt.Errorf("it exited:\n%s", output.String())
		case <-giveUp:
			return "", nil, errors.New("it did not listen in three minutes")
		}
	}
}

const emptyClasses = "def __getattr__(name):\n    return type(name, (), {})\n"

// startLiteLLM lists the backup in the primary's group as well as in fallbacks,
// because LiteLLM does not cool down a group of one.
func startLiteLLM(ctx context.Context, command string, stages []*stage) (func(), error) {
	command, err := exec.LookPath(command)
	if err != nil {
		return nil, err
	}
	var models, fallbacks strings.Builder
	deployment := func(group, url string, order, retries int) {
		fmt.Fprintf(&models, "- {model_name: %s, litellm_params: {model: openai/gpt-4o, api_base: %q, api_key: %s, order: %d, num_retries: %d, max_retries: 0, timeout: %[6]g, stream_timeout: %[6]g}}\n",
			group, url+"/v1", key, order, retries, attemptTimeout.Seconds())
	}
	for _, s := range stages {
		if s.lone {
			deployment(s.model(), s.primary.URL(), 1, 2)
			continue
		}
		deployment(s.model(), s.primary.URL(), 1, 0)
		deployment(s.model(), s.backup.URL(), 2, 0)
		deployment(s.model()+"-backup", s.backup.URL(), 1, 2)
		fmt.Fprintf(&fallbacks, "{%s: [%[1]s-backup]}, ", s.model())
	}
	url, stop, err := gateway(ctx, map[string]string{
		"config.yaml": "model_list:\n" + models.String() +
			"router_settings: {num_retries: 0, enable_pre_call_checks: true, fallbacks: [" + fallbacks.String() + "]}\nlitellm_settings: {telemetry: false}\n",
		// Only the admin login needs this module, which conda-forge lacks.
		"fastapi_sso/__init__.py": "", "fastapi_sso/sso/__init__.py": "",
		"fastapi_sso/sso/base.py": emptyClasses, "fastapi_sso/sso/microsoft.py": emptyClasses,
	}, []string{"LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True", "LITELLM_LOCAL_BLOG_POSTS=True", "LITELLM_LOG=CRITICAL", "PYTHONPATH=."},
		func(port string) []string {
			return []string{command, "--config", "config.yaml", "--host", "127.0.0.1", "--port", port, "--telemetry", "False"}
		})
	for _, s := range stages {
		s.connect(url, pool(), option.WithMaxRetries(0))
	}
	return stop, err
}

// bindLoopback is preloaded because Portkey has no option for its address.
const bindLoopback = `const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", ...rest.filter((x) => typeof x === "function"));
};
`

func startPortkey(ctx context.Context, folder string, stages []*stage) (func(), error) {
	script, err := filepath.Abs(filepath.Join(folder, "build", "start-server.js"))
	if err == nil {
		_, err = os.Stat(script)
	}
	if err != nil {
		return nil, err
	}
	url, stop, err := gateway(ctx, map[string]string{"loopback.cjs": bindLoopback}, nil, func(port string) []string {
		return []string{"node", "--require", "./loopback.cjs", script, "--port=" + port, "--headless"}
	})
	target := func(url, more string) string {
		return fmt.Sprintf(`{"provider":"openai","api_key":%q,"custom_host":%q,"request_timeout":%d%s}`, key, url+"/v1", attemptTimeout.Milliseconds(), more)
	}
	const retry = `,"retry":{"attempts":2,"use_retry_after_header":true}`
	for _, s := range stages {
		config := `{"strategy":{"mode":"fallback"},"targets":[` + target(s.primary.URL(), "") + "," + target(s.backup.URL(), retry) + "]}"
		if s.lone {
			config = target(s.primary.URL(), retry)
		}
		s.connect(url, pool(), option.WithMaxRetries(0), option.WithHeader("x-portkey-config", config))
	}
	return stop, err
}
