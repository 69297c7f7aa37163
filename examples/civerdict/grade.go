package main

import (
	"context"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/backstop/backstop/tool"
)

// A check is one status context of a commit, and what became of it.
type check struct {
	status
	verdict tool.Verdict
	hint    string // for the reader; it never changes the verdict
}

// grade returns a commit's checks, by name. If the task feed cannot be read it
// returns them with the error, and those that needed the feed cannot be told.
func (r repository) grade(ctx context.Context, sha string) ([]check, error) {
	history, err := r.statuses(ctx, sha)
	if err != nil {
		return nil, err
	}
	latest := map[string]status{}
	for _, s := range history {
		if s.ID > latest[s.Context].ID {
			latest[s.Context] = s
		}
	}

	var evidence map[job][]tool.Evidence
	if slices.ContainsFunc(slices.Collect(maps.Values(latest)), status.red) {
		var tasks []task
		tasks, err = r.tasks(ctx)
		evidence = r.join(history, tasks)
	}
	var checks []check
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		s := latest[name]
		checks = append(checks, judge(s, evidence[job{r.runOf(s), name}]))
	}
	return checks, err
}

// red reports whether s is how Forgejo shows failed and cancelled jobs alike.
func (s status) red() bool { return s.State == "failure" || s.State == "error" }

// judge gives a status its verdict, from the tasks of its job.
func judge(s status, tasks []tool.Evidence) check {
	switch verdict := tool.Latest(tasks...); {
	case s.State == "success":
		return check{s, tool.ConfirmedSuccess, ""}
	case s.State == "skipped":
		return check{s, tool.ProvedNotRun, ""}
	case !s.red():
		return check{s, tool.CannotTell, "its status is " + strconv.Quote(s.State)}
	case verdict == tool.GenuineFailure, verdict == tool.ConfirmedCancellation:
		return check{s, verdict, ""}
	case len(tasks) == 0:
		return check{s, tool.CannotTell, "no task was found; its status says " + strconv.Quote(s.Description)}
	default:
		// As when a re-run is cancelled before a runner takes it, and so has no task.
		return check{s, tool.CannotTell, "its latest task disagrees; its status says " + strconv.Quote(s.Description)}
	}
}

// taskVerdicts are the states of a task that can explain a red status.
var taskVerdicts = map[string]tool.Verdict{"failure": tool.GenuineFailure, "cancelled": tool.ConfirmedCancellation}

// A job is a status context within one run.
type job struct {
	run     int64
	context string
}

// join finds each task's job by its run number and name.
func (r repository) join(statuses []status, tasks []task) map[job][]tool.Evidence {
	contexts := map[int64][]string{}
	for _, s := range statuses {
		run := r.runOf(s)
		contexts[run] = append(contexts[run], s.Context)
	}
	evidence := map[job][]tool.Evidence{}
	for _, t := range tasks {
		// Both names may hold " / ". A run has one workflow, so of "ci / test (push)"
		// and "ci / e2e / test (push)", the shorter is the job named "test".
		var best string
		for _, c := range contexts[t.Run] {
			// The context of a workflow with no name is stored trimmed, as "/ job (event)".
			if strings.HasSuffix(" "+event.ReplaceAllString(c, ""), " / "+t.Job) && (best == "" || len(c) < len(best)) {
				best = c
			}
		}
		if best != "" {
			j := job{t.Run, best}
			evidence[j] = append(evidence[j], tool.Evidence{ID: t.ID, Verdict: taskVerdicts[t.State]})
		}
	}
	return evidence
}

var (
	event   = regexp.MustCompile(` \(\w+\)$`)
	runLink = regexp.MustCompile(`/([^/]+/[^/]+)/actions/runs/(\d+)(/|$)`)
)

// runOf returns the number of this repository's run that s links to, or zero.
func (r repository) runOf(s status) int64 {
	link, err := url.Parse(s.TargetURL)
	if err != nil || link.Host != "" && !strings.EqualFold(link.Host, r.server.Host) {
		return 0
	}
	m := runLink.FindStringSubmatch(link.Path)
	if m == nil || !strings.EqualFold(m[1], r.owner+"/"+r.name) {
		return 0
	}
	run, _ := strconv.ParseInt(m[2], 10, 64)
	return run
}
