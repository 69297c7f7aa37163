package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

const (
	pageSize = 50       // the most that Forgejo gives by default
	maxPage  = 16 << 20 // bytes
)

// A repository is one repository on a Forgejo server.
type repository struct {
	server      *url.URL
	owner, name string
	token       string
	client      *http.Client
}

// A status is one entry in the history of a commit's checks.
type status struct {
	ID          int64  `json:"id"`
	State       string `json:"status"`
	Context     string `json:"context"` // for an Actions job, "workflow / job (event)"
	TargetURL   string `json:"target_url"`
	Description string `json:"description"`
}

// A task is one attempt at an Actions job.
type task struct {
	ID    int64  `json:"id"`
	Job   string `json:"name"`
	Run   int64  `json:"run_number"`
	State string `json:"status"`
}

// statuses returns every status that a commit has had.
func (r repository) statuses(ctx context.Context, sha string) ([]status, error) {
	// The default order is by time, whose ties can hide a row between two pages.
	return readAll(ctx, r, "statuses/"+sha, url.Values{"sort": {"highestindex"}},
		func(page []status) []status { return page },
		func(s status) (int64, bool) { return s.ID, s.State != "" })
}

// tasks returns the repository's whole task feed. There is no shortcut through
// actions/runs/{id}: that id is global, and is not the run number in a status.
func (r repository) tasks(ctx context.Context) ([]task, error) {
	type feed struct {
		Tasks []task `json:"workflow_runs"`
	}
	return readAll(ctx, r, "actions/tasks", url.Values{},
		func(page feed) []task { return page.Tasks },
		func(t task) (int64, bool) { return t.ID, t.State != "" && t.Run > 0 })
}

// readAll reads a listing up to its first explicitly empty page. A short page is
// not the end, since a server may cap the page size, and neither is a missing list.
func readAll[Page, Row any](ctx context.Context, r repository, path string, query url.Values,
	rowsOf func(Page) []Row, identify func(Row) (id int64, whole bool),
) ([]Row, error) {
	var all []Row
	seen := map[int64]bool{}
	query.Set("limit", strconv.Itoa(pageSize))
	for n := 1; ; n++ {
		fail := func(err error) ([]Row, error) { return nil, fmt.Errorf("%s, page %d: %w", path, n, err) }
		query.Set("page", strconv.Itoa(n)) // without it, limit is ignored
		body, err := r.get(ctx, path, query)
		if err != nil {
			return fail(err)
		}
		var page Page
		if err := json.Unmarshal(body, &page); err != nil {
			return fail(fmt.Errorf("malformed reply: %w", err))
		}
		rows := rowsOf(page)
		if rows == nil {
			return fail(errors.New("malformed reply: it holds no list"))
		}
		if len(rows) == 0 {
			return all, nil
		}
		before := len(all)
		for _, row := range rows {
			id, whole := identify(row)
			if id <= 0 || !whole {
				return fail(errors.New("malformed reply: a row lacks its id, status or run number"))
			}
			if !seen[id] { // a new row pushes an old one onto the next page
				seen[id] = true
				all = append(all, row)
			}
		}
		if len(all) == before {
			return fail(errors.New("the server repeated an earlier page"))
		}
	}
}

func (r repository) get(ctx context.Context, path string, query url.Values) ([]byte, error) {
	address := r.server.JoinPath("api/v1/repos", r.owner, r.name, path)
	address.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if r.token != "" {
		req.Header.Set("Authorization", "token "+r.token)
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxPage))
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return nil, fmt.Errorf("HTTP %d: check the address, and that FORGEJO_TOKEN may read the repository", resp.StatusCode)
	default:
		return nil, fmt.Errorf("HTTP %d", resp.StatusCode)
	}
}
