package tool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/provider/providertest"
	"github.com/backstop/backstop/resilience"
	"github.com/backstop/backstop/tool"
)

func TestAWriteWhoseConnectionDropsRunsOnceAndDoesNotFailOver(t *testing.T) {
	server, backup := providertest.Start("bank", providertest.Drop()), failing()
	defer server.Close()
	pay := add(t, newBox(t, tool.Config{}), payTool{
		Func: func(context.Context, payment) (string, error) {
			resp, err := http.Post(server.URL()+"/transfers", "application/json", strings.NewReader("{}"))
			if err != nil {
				return "", err
			}
			return resp.Status, resp.Body.Close()
		},
		Backups: []payTool{{Name: "wire", Func: backup.pay}},
	})
	e := refused(t.Context(), t, pay, tool.CodeStopped)
	if server.Hits() != 1 || e.Kind != tool.TransportError || e.Reason != "ambiguous_outcome" || e.Decision != tool.FailClosed || !errors.Is(&e, io.EOF) {
		t.Errorf("%d hits, %+v", server.Hits(), e)
	}
	backup.ran(t, 0)
}

func TestWhatFollowsAFailure(t *testing.T) {
	typed := func(c classify.Class) error { return classify.New(c, classify.OutcomeNotExecuted, errors.New("no")) }
	for _, c := range []struct {
		name            string
		safety          resilience.Safety
		err             error
		primary, backup int
		events          string
	}{
		{"missing", resilience.Unsafe, typed(classify.ToolNotFound), 1, 1, "failover_agent not_found"},
		{"down", resilience.Unsafe, errDown, 1, 1, "failover_agent unavailable"},
		{"reset", resilience.Unsafe, errReset, 1, 0, "fail_closed ambiguous_outcome"},
		{"bare error", resilience.Unsafe, errors.New("odd"), 1, 0, "fail_closed ambiguous_outcome"},
		{"declined", resilience.Unsafe, errDeclined, 1, 0, "failover_agent execution_failed"},
		{"read reset", resilience.Idempotent, errReset, 2, 1, "retry_same_agent transport_error,failover_agent transport_error"},
		{"keyed reset", resilience.Keyed, errReset, 3, 0, "retry_same_agent transport_error,retry_same_agent transport_error,fail_closed ambiguous_outcome"},
		{"invalid", resilience.Idempotent, typed(classify.InvalidRequest), 1, 0, "fail_closed invalid_arguments"},
		{"denied", resilience.Idempotent, typed(classify.Denied), 1, 0, "fail_closed permission_denied"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var events, spans []string
				recorder := tracetest.NewSpanRecorder()
				a, b := failing(c.err, c.err, c.err, c.err), failing()
				pay := add(t, newBox(t, tool.Config{
					Audit:  func(_ context.Context, e tool.Event) { events = append(events, string(e.Decision)+" "+e.Reason) },
					Policy: resilience.Policy{HedgeAfter: time.Hour, TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))},
				}), payTool{Safety: c.safety, Func: a.pay, Backups: []payTool{{Name: "wire", Safety: c.safety, Func: b.pay}}})
				if _, err := pay(t.Context(), rent); (err == nil) != (c.backup == 1) {
					t.Errorf("got %v", err)
				}
				a.ran(t, c.primary)
				b.ran(t, c.backup)
				for _, s := range recorder.Ended() {
					if attrs := attribute.NewSet(s.Attributes()...); s.Name() == "tool_decision" {
						decision, _ := attrs.Value("backstop.decision")
						reason, _ := attrs.Value("backstop.reason")
						spans = append(spans, decision.AsString()+" "+reason.AsString())
					}
				}
				if strings.Join(events, ",") != c.events || !slices.Equal(spans, events) {
					t.Errorf("events %q and spans %q, want %q", events, spans, c.events)
				}
			})
		})
	}
}

func TestAnUndeclaredToolIsNotHedgedAndMakesItsChainUnsafe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := failing(errReset), failing()
		pay := add(t, newBox(t, tool.Config{Policy: resilience.Policy{HedgeAfter: time.Millisecond}}), payTool{
			Safety: resilience.Idempotent,
			Func: func(ctx context.Context, p payment) (string, error) {
				time.Sleep(time.Second)
				return a.pay(ctx, p)
			},
			Backups: []payTool{{Name: "wire", Func: b.pay}},
		})
		refused(t.Context(), t, pay, tool.CodeStopped)
		a.ran(t, 1)
		b.ran(t, 0)
	})
}

func TestDoubtOnABackupStopsARepeatOnThePrimary(t *testing.T) {
	a, b, box := failing(errDown), failing(errReset), newBox(t, tool.Config{})
	pay := add(t, box, payTool{Func: a.pay, Backups: []payTool{{Name: "wire", Func: b.pay}}})
	refused(t.Context(), t, pay, tool.CodeStopped)
	refused(t.Context(), t, pay, tool.CodeStopped)
	a.ran(t, 1)
	if r := states(t, box, tool.Unknown)[0]; r.ServedBy != "wire" {
		t.Errorf("served by %q", r.ServedBy)
	}
}

func TestAKeyedCallKeepsItsKeyAndANewCallGetsAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := failing(errReset, errReset)
		pay := add(t, newBox(t, tool.Config{}), payTool{Safety: resilience.Keyed, Func: b.pay})
		pays(t.Context(), t, pay, "receipt 3")
		pays(t.Context(), t, pay, "receipt 4")
		if k := b.keys; k[0] == "" || k[1] != k[0] || k[2] != k[0] || k[3] == k[0] {
			t.Errorf("keys %q", k)
		}
	})
}

func TestProgressExtendsTheTimeoutUpToTheCap(t *testing.T) {
	for _, c := range [][2]time.Duration{{0, time.Minute}, {100 * time.Second, 160 * time.Second}, {time.Hour, 5 * time.Minute}} {
		work, want := c[0], c[1]
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			pay := add(t, newBox(t, tool.Config{Timeout: time.Minute, MaxTimeout: 5 * time.Minute}), payTool{Func: func(ctx context.Context, _ payment) (string, error) {
				for {
					select {
					case <-ctx.Done():
						return "", ctx.Err()
					case <-time.After(50 * time.Second):
						if time.Since(began) <= work {
							tool.Progress(ctx)
						}
					}
				}
			}})
			if e := refused(t.Context(), t, pay, tool.CodeStopped); e.Kind != tool.Timeout || time.Since(began) != want {
				t.Errorf("with progress for %v: %s after %v, want a timeout after %v", work, e.Kind, time.Since(began), want)
			}
		})
	}
}

func TestAToolsOwnErrorIsRedactedReplayedAndLeavesHealthAlone(t *testing.T) {
	box, runs := newBox(t, tool.Config{Secrets: []string{canary}}), 0
	a := adapter(t, box)
	own := func(text string) tool.Request {
		return tool.Request{Name: "send", Arguments: fmt.Appendf(nil, `{"n":%d}`, len(text)), Func: func(context.Context, json.RawMessage) (json.RawMessage, error) {
			runs++
			return fmt.Appendf(nil, `{"isError":true,"text":%q}`, text), tool.OwnError(text)
		}}
	}
	for n := range 60 {
		r, err := a.Call(id(t, fmt.Sprint(n/2)), own("no user "+canary))
		e := ending(t, err, tool.CodeFailed)
		if string(r.Value) != `{"isError":true,"text":"no user [REDACTED]"}` || e.Text != "no user [REDACTED]" || r.Replayed != (n%2 == 1) {
			t.Fatalf("call %d: %s, %v", n, r.Value, e)
		}
	}
	for _, text := range []string{"request timed out", "read: connection reset by peer", "HTTP 502 Bad Gateway", "500 Internal Server Error"} {
		for range 2 {
			_, err := a.Call(t.Context(), own(text))
			ending(t, err, tool.CodeStopped)
		}
	}
	if runs != 34 || !box.Guards()[0].State().Ready() {
		t.Errorf("%d runs, health %+v", runs, box.Guards()[0].State())
	}
}

func TestTheToolsOfAnAdapterShareItsHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := newBox(t, tool.Config{})
		a := adapter(t, box)
		for n := range 20 {
			_, err := a.Call(t.Context(), tool.Request{Name: fmt.Sprint("tool", n), Func: func(context.Context, json.RawMessage) (json.RawMessage, error) {
				return nil, errDown
			}})
			ending(t, err, tool.CodeFailed)
		}
		if guards := box.Guards(); len(guards) != 1 || guards[0].State().Ready() {
			t.Errorf("%d guards, health %+v", len(guards), guards[0].State())
		}
	})
}

func TestEveryEndingRendersForTheModel(t *testing.T) {
	box := newBox(t, tool.Config{ApprovalWait: -1, Secrets: []string{canary}, Rules: []tool.Rule{
		{Match: "drop", Decision: tool.Deny}, {Match: "wire", Decision: tool.NeedsApproval},
	}})
	for name, fn := range map[string]payFunc{
		"pay": failing().pay, "drop": failing().pay, "wire": failing().pay, "down": failing(errDown).pay, "declined": failing(errDeclined).pay,
		"panic": func(context.Context, payment) (string, error) { panic(canary) },
	} {
		add(t, box, payTool{Name: name, Func: fn})
	}
	for _, c := range []struct {
		name, arguments string
		want            []string
	}{
		{"pay", `{}`, []string{`"receipt 1"`}},
		{"drop", ``, []string{`"error":"denied","id":"2"`, `"policy_blocked"`, `"retry":false`}},
		{"wire", `null`, []string{`"error":"pending_approval","id":"3"`, `"retry":true`}},
		{"down", `{}`, []string{`"unavailable"`, `"outcome":"not_executed"`, `"retry":true`}},
		{"declined", `{}`, []string{`"message":"card declined"`, `"outcome":"failed"`, `"retry":false`}},
		{"panic", `{}`, []string{`"error":"tool_execution_stopped","id":"6"`, `"ambiguous_outcome"`, "panicked", `"retry":false`}},
		{"nothing", `{}`, []string{`"not_found"`}},
		{"pay", `{"amout":1}`, []string{`"invalid_arguments"`, "amout"}},
		{"pay", `{"amount":1,"amount":2}`, []string{`"invalid_arguments"`, "twice"}},
		{"pay", `{"amount":`, []string{`"invalid_arguments"`, "unexpected end"}},
		{"pay", `{"to":"` + canary + `"}`, []string{`"error":"security_stop"`, `"secret_in_arguments"`}},
	} {
		text := tool.Render(box.Call(t.Context(), c.name, json.RawMessage(c.arguments)))
		for _, want := range c.want {
			if !strings.Contains(text, want) || strings.Contains(text, canary) || !json.Valid([]byte(text)) {
				t.Errorf("%s %s: %s lacks %s", c.name, c.arguments, text, want)
			}
		}
	}
	must(box.Resolve(t.Context(), 6, tool.Succeeded, "ann"))
	if text := tool.Render(box.Call(t.Context(), "panic", nil)); !strings.Contains(text, "took effect") {
		t.Errorf("a resolved success renders as %s", text)
	}
	if text := tool.Render(tool.Result{}, errors.New("plain")); !strings.Contains(text, `"plain"`) {
		t.Errorf("another error renders as %s", text)
	}
}

func TestAToolThatCannotBeGuardedIsRefused(t *testing.T) {
	type hidden struct{ to string }
	box := newBox(t, tool.Config{})
	add(t, box, payTool{Func: failing().pay})
	_, twice := tool.Add(box, payTool{Name: "pay", Func: failing().pay})
	_, empty := tool.Add(box, payTool{Name: "empty"})
	_, blind := tool.Add(box, tool.Tool[hidden, string]{Name: "blind", Func: func(_ context.Context, h hidden) (string, error) { return h.to, nil }})
	for want, err := range map[string]error{"already has": twice, "needs a Name and a Func": empty, "export the fields": blind} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNoOtherWordsHideTheDoubtInAToolsOwnError(t *testing.T) {
	for want, texts := range map[classify.Outcome][]string{ //nolint:exhaustive // words never prove that nothing ran
		classify.OutcomeUnknown: {
			"HTTP 502: invalid api key", "upstream 504", "rate limit exceeded after timeout", "timeout: quota exceeded?",
			"permission denied, then the request timed out", "model not found (connection reset by peer)",
		},
		classify.OutcomeFailed: {"invalid timeout value", "rate limit exceeded", "amount must be under 550", "zip code 50001 is unknown"},
	} {
		for _, text := range texts {
			if got := classify.Error(tool.OwnError(text)).Outcome(); got != want {
				t.Errorf("%q is %s, want %s", text, got, want)
			}
		}
	}
}
