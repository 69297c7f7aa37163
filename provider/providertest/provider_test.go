package providertest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/backstop/backstop/provider/providertest"
)

const (
	chat      = "/v1/chat/completions"
	plainBody = `{"model":"m"}`
	streamed  = `{"model":"m","stream":true}`
)

// A reply is all that a caller saw of one call.
type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

func post(ctx context.Context, client *http.Client, url, body string) reply {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return reply{err: err}
	}
	req.Header.Set("Authorization", "Bearer sk-canary")
	resp, err := client.Do(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(got), err}
}

// A rig is provider "a" on a network of its own.
type rig struct {
	*providertest.Provider
	t       *testing.T
	network *providertest.Network
}

// bubble runs test against a new provider, on a fake clock.
func bubble(t *testing.T, test func(*testing.T, rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := providertest.New("a")
		network := providertest.NewNetwork(p)
		defer network.Close()
		test(t, rig{p, t, network})
	})
}

// post makes a call that gives up after an hour.
func (r rig) post(path, body string) reply {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Hour)
	defer cancel()
	return post(ctx, r.network.Client(), r.URL()+path, body)
}

func (r rig) statuses(n int) (got []int) {
	for range n {
		got = append(got, r.post(chat, plainBody).status)
	}
	return got
}

func TestScriptRunsInOrderAndItsLastStepRepeats(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		r.Script(providertest.ServerError(), providertest.OK(), providertest.BadKey())
		if got, want := r.statuses(4), []int{500, 200, 401, 401}; !slices.Equal(got, want) {
			t.Errorf("statuses %v, want %v", got, want)
		}
		r.ScriptFunc(func(req providertest.Request) providertest.Step { return providertest.Raw(400+req.Number, "{}") })
		if got, want := r.statuses(2), []int{405, 406}; !slices.Equal(got, want) {
			t.Errorf("statuses from a function %v, want %v", got, want)
		}
		r.Script()
		if got := r.statuses(1); got[0] != 200 || r.Hits() != 7 {
			t.Errorf("empty script: status %v after %d hits, want 200 after 7", got, r.Hits())
		}
	})
}

func TestRequestsAreRecorded(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		for _, c := range []struct {
			path, body, model string
			stream            bool
		}{
			{chat, streamed, "m", true},
			{chat, `{"model":"first","model":"last"}`, "last", false},
			{chat, "not JSON", "", false},
			{"/openai/deployments/d/chat/completions?api-version=1", plainBody, "d", false},
			{"/v1beta/models/g:streamGenerateContent?alt=sse", "{}", "g", true},
			{"/api/chat", plainBody, "m", true},
			{"/charge", streamed, "m", false},
		} {
			r.post(c.path, c.body)
			got := r.Last()
			if got.Model != c.model || got.Stream != c.stream || got.URL.String() != c.path || string(got.Body) != c.body ||
				got.Key != "sk-canary" || got.Host != "a" || !got.Time.Equal(time.Now()) {
				t.Errorf("%s %s recorded as %+v", c.path, c.body, got)
			}
		}
	})
}

func TestTheLogIsBounded(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		r.statuses(300)
		if log := r.Requests(); len(log) != 256 || log[0].Number != 45 {
			t.Errorf("kept %d requests from number %d, want 256 from 45", len(log), log[0].Number)
		}
		r.post("/upload", strings.Repeat("x", 32<<20+1))
		if log := r.Requests(); len(log) != 1 || len(log[0].Body) != 32<<20+1 {
			t.Errorf("kept %d requests, want the large one alone and whole", len(log))
		}
	})
}

func TestInFlightFallsWhenCallersLeave(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		r.Script(providertest.Hang(), providertest.OK().StallAfter(1), providertest.OK().Delay(2*time.Hour))
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() {
				if got := r.post(chat, streamed); !errors.Is(got.err, context.DeadlineExceeded) {
					t.Errorf("call ended with %v, want its deadline", got.err)
				}
			})
		}
		synctest.Wait()
		if r.InFlight() != 3 {
			t.Errorf("%d in flight, want 3", r.InFlight())
		}
		calls.Wait()
		synctest.Wait()
		if r.InFlight() != 0 || r.Peak() != 3 {
			t.Errorf("%d in flight with peak %d, want 0 and 3", r.InFlight(), r.Peak())
		}
	})
}

func TestNetworkRoutesByHostAndFiresTraceHooks(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		r.network.Add("api.openai.com", providertest.New("b"))
		var hooks string
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			GetConn: func(string) { hooks += "get" },
			GotConn: func(info httptrace.GotConnInfo) {
				hooks += " got"
				if info.Reused {
					hooks += " reused"
				}
			},
		})
		for _, c := range []struct {
			url, provider, hooks string
			err                  error
		}{
			{"http://a", "a", "get got", nil},
			{"http://a", "a", "get got reused", nil},
			{"https://api.openai.com", "b", "get got", nil},
			{"http://nowhere", "", "get", syscall.ECONNREFUSED},
		} {
			hooks = ""
			got := post(ctx, r.network.Client(), c.url+"/ping", "")
			if gjson.Get(got.body, "provider").Str != c.provider || hooks != c.hooks || !errors.Is(got.err, c.err) {
				t.Errorf("%s: %+v with hooks %q, want %+v", c.url, got, hooks, c)
			}
			synctest.Wait()
		}
	})
}

func TestCloseBreaksAndRefusesUntilReopened(t *testing.T) {
	check := func(t *testing.T, p *providertest.Provider, client *http.Client) {
		p.Script(providertest.OK().StallAfter(1), providertest.OK())
		resp, err := client.Post(p.URL()+chat, "application/json", strings.NewReader(streamed))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		p.Close()
		if _, err := io.ReadAll(resp.Body); err == nil {
			t.Error("an open stream ended cleanly")
		}
		if got := post(t.Context(), client, p.URL()+chat, plainBody); !errors.Is(got.err, syscall.ECONNREFUSED) {
			t.Errorf("closed: %v, want a refused dial", got.err)
		}
		p.Reopen()
		if got := post(t.Context(), client, p.URL()+chat, plainBody); got.status != 200 || p.Hits() != 2 {
			t.Errorf("reopened: %+v after %d hits, want 200 after 2", got, p.Hits())
		}
	}
	t.Run("pipes", func(t *testing.T) {
		bubble(t, func(t *testing.T, r rig) { check(t, r.Provider, r.network.Client()) })
	})
	for _, name := range []string{"HTTP/1", "HTTP/2"} {
		t.Run(name, func(t *testing.T) {
			p := providertest.Start("a")
			defer p.Close()
			var protocols http.Protocols
			protocols.SetHTTP1(name == "HTTP/1")
			protocols.SetUnencryptedHTTP2(name == "HTTP/2")
			check(t, p, &http.Client{Transport: &http.Transport{Protocols: &protocols}})
		})
	}
}
