package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

const sha = "0123456789abcdef0123456789abcdef01234567"

// A row is a JSON object in the shape of Forgejo's CommitStatus or ActionTask.
type row = map[string]any

func statusRow(id int, context, state string, run int, description string) row {
	return row{
		"id": id, "context": context, "status": state, "description": description,
		"target_url": fmt.Sprintf("/git/acme/shop/actions/runs/%d/jobs/0", run),
		"created_at": fmt.Sprintf("%d-01-01T00:00:00Z", 3000-id), // time runs backwards, and must not matter
	}
}

func taskRow(id int, job, state string, run int) row {
	return row{"id": id, "name": job, "status": state, "run_number": run, "updated_at": fmt.Sprintf("%d-01-01T00:00:00Z", 3000-id)}
}

// forgejo serves one private repository under a sub-path, in pages of at most two.
// If feed is not nil, it may answer for the task feed first.
func forgejo(t *testing.T, statuses, tasks []row, feed func(w http.ResponseWriter, page int) bool) string {
	pageOf := func(r *http.Request, rows []row) ([]row, int) {
		n, _ := strconv.Atoi(r.FormValue("page"))
		if n == 0 {
			t.Errorf("%s has no page", r.URL)
			return rows, 0
		}
		return append([]row{}, rows[min(2*n-2, len(rows)):min(2*n, len(rows))]...), n
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := strings.ToLower(r.URL.Path); {
		case r.Header.Get("Authorization") != "token hunter2":
			http.NotFound(w, r)
		case path == "/git/api/v1/repos/acme/shop/statuses/"+sha:
			page, _ := pageOf(r, statuses)
			_ = json.NewEncoder(w).Encode(page)
		case path == "/git/api/v1/repos/acme/shop/actions/tasks":
			if page, n := pageOf(r, tasks); feed == nil || !feed(w, n) {
				_ = json.NewEncoder(w).Encode(row{"workflow_runs": page, "total_count": len(tasks)})
			}
		default:
			t.Errorf("asked for %s", r.URL)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/git/acme/shop"
}

func want(t *testing.T, args []string, token string, code int, text string) {
	t.Helper()
	var out strings.Builder
	got := run(t.Context(), args, token, &out, &out)
	if got != code || !strings.Contains(out.String(), text) || strings.Contains(out.String(), "hunter2") {
		t.Errorf("exit %d, want %d with %q:\n%s", got, code, text, &out)
	}
}

func TestVerdicts(t *testing.T) {
	const cancelled = "Has been cancelled"
	red := func(id int, job, description string) row {
		return statusRow(id, "ci / "+job+" (push)", "failure", 7, description)
	}
	elsewhere := func(link string) []row {
		s := red(1, "test", "")
		s["target_url"] = link
		return []row{s}
	}
	var noise []row
	for id := 40; id > 20; id-- {
		noise = append(noise, taskRow(id, "test", "failure", id))
	}
	for _, c := range []struct {
		name            string
		statuses, tasks []row
		code            int
		text            string
	}{
		{"green", []row{statusRow(1, "a", "success", 7, ""), statusRow(2, "b", "skipped", 7, "")}, nil, 0, "verdict: confirmed_success"},
		{"no checks", nil, nil, 2, "no checks"},
		{"pending", []row{statusRow(1, "a", "success", 7, ""), statusRow(2, "b", "pending", 7, "")}, nil, 2, `"b" (hint: its status is "pending")`},
		{"cancelled, far down the feed", []row{red(1, "test", "")}, append(noise, taskRow(3, "test", "cancelled", 7)), 0, "verdict: confirmed_cancellation"},
		{"error is red too", []row{statusRow(1, "ci / test (push)", "error", 7, "")}, []row{taskRow(1, "test", "failure", 7)}, 1, "verdict: genuine_failure"},
		{"text cannot excuse a failure", []row{red(1, "test", cancelled)}, []row{taskRow(1, "test", "failure", 7)}, 1, "verdict: genuine_failure"},
		{"text alone is a hint", []row{red(1, "test", cancelled)}, noise, 2, `its status says "Has been cancelled"`},
		{"the latest status is by id", []row{red(2, "test", ""), statusRow(3, "ci / test (push)", "success", 7, ""), red(1, "test", "")}, nil, 0, "verdict: confirmed_success"},
		{"the latest task is by id", []row{red(1, "test", "")},
			[]row{taskRow(2, "test", "cancelled", 7), taskRow(3, "test", "failure", 7), taskRow(1, "test", "cancelled", 7)}, 1, "verdict: genuine_failure"},
		{"an earlier success cannot clear a red status", []row{red(1, "test", cancelled)}, []row{taskRow(1, "test", "success", 7)}, 2, "disagrees"},
		{"failure outranks cannot tell", []row{red(1, "a", ""), red(2, "b", ""), red(3, "c", "")},
			[]row{taskRow(2, "b", "failure", 7), taskRow(1, "c", "cancelled", 7)}, 1, "verdict: genuine_failure"},
		{"cannot tell outranks cancellation", []row{red(1, "a", ""), red(2, "b", "")}, []row{taskRow(1, "a", "cancelled", 7)}, 2, "verdict: cannot_tell"},
		{"names with slashes and brackets", []row{statusRow(1, "a / b / test (1.26, linux/amd64) (pull_request)", "failure", 7, "")},
			[]row{taskRow(1, "test (1.26, linux/amd64)", "cancelled", 7)}, 0, "verdict: confirmed_cancellation"},
		{"a workflow with no name", []row{statusRow(1, "/ test (push)", "failure", 7, "")}, []row{taskRow(1, "test", "failure", 7)}, 1, "verdict: genuine_failure"},
		{"a job does not borrow a namesake's task", []row{red(1, "e2e / test", ""), red(2, "test", "")},
			[]row{taskRow(1, "test", "cancelled", 7)}, 2, `cannot_tell             "ci / e2e / test (push)"`},
		{"another repository's run", elsewhere("/acme/other/actions/runs/7/jobs/0"), []row{taskRow(1, "test", "cancelled", 7)}, 2, "no task"},
		{"another server's run", elsewhere("https://ci.example/acme/shop/actions/runs/7"), []row{taskRow(1, "test", "cancelled", 7)}, 2, "no task"},
		{"a name stays text", []row{statusRow(1, "a\x1b[2J\nverdict: fine", "pending", 7, "")}, nil, 2, `"a\x1b[2J\nverdict: fine"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			want(t, []string{forgejo(t, c.statuses, c.tasks, nil), sha}, "hunter2", c.code, c.text)
		})
	}
}

var (
	oneRed       = []row{statusRow(1, "ci / test (push)", "failure", 7, "")}
	oneCancelled = []row{taskRow(9, "test", "cancelled", 7)}
)

func TestOnlyAnEmptyPageEndsTheFeed(t *testing.T) {
	again, _ := json.Marshal(row{"workflow_runs": oneCancelled})
	for _, body := range []string{
		``, `null`, `{}`, `[]`, `<html>Sign in</html>`, `{"workflow_runs":null}`, `{"workflow_runs":[`,
		`{"workflow_runs":[null]}`, `{"workflow_runs":[{"id":3}]}`, string(again),
	} {
		address := forgejo(t, oneRed, oneCancelled, func(w http.ResponseWriter, page int) bool {
			if page > 1 {
				_, _ = io.WriteString(w, body)
			}
			return page > 1
		})
		want(t, []string{address, sha}, "hunter2", 2, "actions/tasks, page 2: ")
	}
}

func TestAPassingOutageIsRetried(t *testing.T) {
	var failed atomic.Bool
	address := forgejo(t, oneRed, oneCancelled, func(w http.ResponseWriter, _ int) bool {
		if failed.Swap(true) {
			return false
		}
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	want(t, []string{address, sha}, "hunter2", 0, "verdict: confirmed_cancellation")
}

func TestCommandLine(t *testing.T) {
	address := forgejo(t, oneRed, oneCancelled, nil)
	for _, typed := range []string{address + "/", address + ".git", strings.Replace(address, "acme", "Acme", 1)} {
		want(t, []string{typed, strings.ToUpper(sha)}, "hunter2\n", 0, "verdict: confirmed_cancellation")
	}
	want(t, []string{address, sha}, "", 2, "FORGEJO_TOKEN")
	for _, args := range [][]string{
		nil, {address}, {address, "main"}, {address, "../x"}, {"acme/shop", sha},
		{strings.TrimSuffix(address, "/git/acme/shop"), sha}, {strings.Replace(address, "//", "//me:hunter2@", 1), sha},
	} {
		want(t, args, "", 2, "usage:")
	}
}
