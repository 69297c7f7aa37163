// Civerdict says whether a red Forgejo commit failed or was only cancelled.
//
//	civerdict https://forgejo.example/OWNER/REPO SHA
//
// Forgejo's status API says "failure" for both. Civerdict reconciles each red
// status with the system of record, the repository's feed of Actions tasks, using
// the verdicts of package tool. FORGEJO_TOKEN, if set, is sent as an access token.
//
// It prints a verdict for each check and one for the commit, and exits with
//
//	0  nothing failed: every check passed, was skipped or was confirmed cancelled
//	1  a check really failed
//	2  it cannot tell: a check is pending or has no task, there are no checks,
//	   the server gave no usable answer, or the command line is wrong
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/backstop/backstop/provider"
	"github.com/backstop/backstop/tool"
)

const (
	exitNothingFailed = iota
	exitFailed
	exitCannotTell
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Getenv("FORGEJO_TOKEN"), os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, token string, stdout, stderr io.Writer) int {
	repo, sha, err := parse(args)
	if err != nil {
		fmt.Fprintf(stderr, "civerdict: %v\nusage: civerdict https://forgejo.example/OWNER/REPO SHA\n", err)
		return exitCannotTell
	}
	repo.token = strings.TrimSpace(token)
	repo.client = provider.Wrap(&http.Client{Timeout: time.Minute}) // retries a GET that fails in passing

	checks, err := repo.grade(ctx, sha)
	if err != nil {
		fmt.Fprintln(stderr, "civerdict:", err)
	} else if len(checks) == 0 {
		fmt.Fprintln(stderr, "civerdict: the commit has no checks")
	}
	var verdicts []tool.Verdict
	for _, c := range checks {
		verdicts = append(verdicts, c.verdict)
		fmt.Fprintf(stdout, "%-23s %q", c.verdict, c.Context)
		if c.hint != "" {
			fmt.Fprintf(stdout, " (hint: %s)", c.hint)
		}
		fmt.Fprintln(stdout)
	}
	overall := tool.Overall(verdicts...)
	fmt.Fprintln(stdout, "verdict:", overall)
	switch overall {
	case tool.GenuineFailure:
		return exitFailed
	case tool.CannotTell:
		return exitCannotTell
	default:
		return exitNothingFailed
	}
}

var (
	repoPath  = regexp.MustCompile(`^(.*)/([\w.-]+)/([\w.-]+?)(?:\.git)?/?$`)
	commitSHA = regexp.MustCompile(`^[0-9a-f]{4,64}$`)
)

func parse(args []string) (repo repository, sha string, err error) {
	if len(args) != 2 {
		return repo, "", errors.New("want a repository's address and a commit")
	}
	server, err := url.Parse(args[0])
	if err != nil || server.Scheme != "https" && server.Scheme != "http" || server.Host == "" {
		return repo, "", errors.New("the repository's address must start with https:// or http://")
	}
	if server.User != nil {
		return repo, "", errors.New("put the credential in FORGEJO_TOKEN, not in the address")
	}
	m := repoPath.FindStringSubmatch(server.Path)
	if m == nil {
		return repo, "", errors.New("the repository's address must end with /OWNER/REPO")
	}
	// A branch could move between two pages.
	if sha = strings.ToLower(args[1]); !commitSHA.MatchString(sha) {
		return repo, "", fmt.Errorf("%q is not a commit's SHA; git rev-parse gives one", args[1])
	}
	return repository{server: &url.URL{Scheme: server.Scheme, Host: server.Host, Path: m[1] + "/"}, owner: m[2], name: m[3]}, sha, nil
}
