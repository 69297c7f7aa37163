package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/backstop/backstop/internal/testenv"
)

// The go command fetches the last commit as it would from the real host, so
// go.work and whatever is not committed are no help to it.
func TestGoInstallGivesABinaryWhoseDemoRuns(t *testing.T) {
	if os.Getenv("CI") == "" {
		t.Skip("it builds the last commit from nothing; set CI=1 to run it")
	}
	const module = "github.com/backstop/backstop"
	git, dir := testenv.Program(t, "git"), t.TempDir()
	output := func(dir string, env []string, command ...string) string {
		t.Helper()
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v: %v\n%s%s", command, err, out, &stderr)
		}
		return strings.TrimSpace(string(out))
	}

	// A repository of one commit, since go cannot fetch from a shallow clone.
	repo, origin := output(".", nil, git, "rev-parse", "--absolute-git-dir"), filepath.Join(dir, "origin")
	output(dir, nil, git, "init", "--quiet", origin)
	output(origin, nil, git, "fetch", "--quiet", "--depth=1", "file://"+filepath.ToSlash(repo), "HEAD")
	commit := output(origin, nil, git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit-tree", "-m", "test", "FETCH_HEAD^{tree}")
	output(origin, nil, git, "update-ref", "HEAD", commit)

	output(dir, []string{
		"GOBIN=" + dir, "GOWORK=off", "GONOPROXY=" + module, "GONOSUMDB=" + cmp.Or(os.Getenv("GONOSUMDB"), module) + "," + module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + filepath.ToSlash(origin) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file",
	}, "go", "install", module+"/cmd/backstop@"+commit)

	binary := filepath.Join(dir, "backstop")
	if version := output(dir, nil, binary, "version"); !strings.Contains(version, commit[:12]) {
		t.Errorf("%q does not name commit %s", version, commit)
	}
	if demo := output(dir, nil, binary, "demo"); !strings.Contains(demo, "backstop") {
		t.Errorf("the demo printed:\n%s", demo)
	}
}
