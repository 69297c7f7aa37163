package resilience_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/backstop/backstop/breaker"
	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/internal/fault"
	lt "github.com/backstop/backstop/internal/loop/looptest"
	"github.com/backstop/backstop/resilience"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	idempotent = resilience.Idempotent
	unsafe     = resilience.Unsafe
)

var (
	defaults  = resilience.Policy{}
	oneSecond = resilience.Policy{Timeouts: resilience.Timeouts{Attempt: time.Second}}
	oneTry    = resilience.Policy{Retry: resilience.Retry{Attempts: 1}}
)

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestSafetyAndOutcomeDecideWhatIsRetried(t *testing.T) {
	for name, c := range map[string]struct {
		safety  resilience.Safety
		step    lt.Step
		runs    int
		outcome classify.Outcome
		reason  string
		stopped bool
	}{
		"transient":            {idempotent, lt.Down, 3, "unknown", "attempts_spent", false},
		"unknown class":        {idempotent, lt.Return(errors.New("odd")), 2, "unknown", "attempts_spent", false},
		"no retry":             {idempotent, lt.Detailed(classify.Transient, fault.Detail{NoRetry: true}), 1, "unknown", "not_retryable", false},
		"keyed":                {resilience.Keyed, lt.Down, 3, "unknown", "ambiguous_outcome", true},
		"unsafe, dropped":      {unsafe, lt.Return(io.ErrUnexpectedEOF), 1, "unknown", "ambiguous_outcome", true},
		"unsafe, declined":     {unsafe, lt.Return(classify.Failed(errors.New("declined"))), 1, "failed", "not_retryable", false},
		"unsafe, never sent":   {unsafe, lt.Return(classify.NotExecuted(io.ErrUnexpectedEOF)), 1, "not_executed", "not_idempotent", false},
		"unsafe, step refused": {unsafe, lt.Return((*classify.Classifier)(nil).Reply(classify.Reply{Status: 401})), 1, "unknown", "ambiguous_outcome", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			a := lt.New(t, "a", defaults, c.step)
			f := a.Call(t.Context(), c.safety)
			lt.Equal(t, name, fmt.Sprint(a.Runs(), f.Outcome(), f.Reason(), f.Stopped()), fmt.Sprint(c.runs, c.outcome, c.reason, c.stopped))
		})
	}
}

func TestTheOutcomeIsTheWorstOfTheAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := lt.New(t, "a", defaults, lt.Down, lt.Fail(classify.AuthFailure, classify.OutcomeNotExecuted)).Call(t.Context(), resilience.Keyed)
		lt.Equal(t, "outcome", f.Outcome(), classify.OutcomeUnknown)
		lt.Equal(t, "stopped", f.Stopped(), true)
	})
}

func TestBackoffGrowsSixfold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", resilience.Policy{Retry: resilience.Retry{Attempts: 4}}, lt.Down)
		_ = a.Call(t.Context(), idempotent)
		at := a.Starts()
		for i, want := range []time.Duration{250 * time.Millisecond, 1500 * time.Millisecond, 8 * time.Second} {
			if got := at[i+1].Sub(at[i]); (got - want).Abs() > want/5+1 {
				t.Errorf("delay %d is %v, want about %v", i, got, want)
			}
		}
	})
}

func TestAStatedWaitBindsEveryCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A spent quota reopens with one slow probe, which the other callers wait for.
		quota := lt.Detailed(classify.QuotaExhausted, fault.Detail{Structured: true, Wait: 30 * time.Second})
		a := lt.New(t, "a", defaults, quota, lt.After(time.Second, lt.OK))
		_ = a.Call(t.Context(), idempotent)
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() { lt.Equal(t, "failure", a.Call(t.Context(), unsafe), nil) })
		}
		wg.Wait()
		lt.Equal(t, "wait", a.Starts()[1].Sub(a.Starts()[0]), 30*time.Second)
	})
}

func TestAWaitThatDoesNotFitIsReturnedAtOnce(t *testing.T) {
	for _, c := range [][2]time.Duration{{171 * time.Second, time.Hour}, {20 * time.Second, 10 * time.Second}} {
		wait, deadline := c[0], c[1]
		synctest.Test(t, func(t *testing.T) {
			a, began := lt.New(t, "a", defaults, lt.Limited(wait)), time.Now()
			for range 2 {
				lt.Equal(t, "when to come back", a.Call(within(t, deadline), idempotent).RetryAfter(), wait)
			}
			lt.Equal(t, "runs", a.Runs(), 1)
			lt.Equal(t, "time taken", time.Since(began), 0)
		})
	}
}

func TestAHoldShowsItsClassButNotAnotherCallersText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errSpent := errors.New("no credit")
		private := classify.New(classify.QuotaExhausted, classify.OutcomeNotExecuted, fmt.Errorf("query %q: %w", "alice's diary", errSpent))
		a := lt.New(t, "a", defaults, lt.Return(private))
		_ = a.Call(t.Context(), idempotent)
		f := a.Call(within(t, time.Millisecond), idempotent)
		lt.Equal(t, "trail", lt.Trail(f), "a:skip:held")
		lt.Equal(t, "class", f.Class(), classify.QuotaExhausted)
		lt.Equal(t, "errors.Is", errors.Is(f, errSpent), true)
		for err := error(f); err != nil; err = errors.Unwrap(err) {
			lt.Equal(t, "leak in "+err.Error(), strings.Contains(err.Error(), "alice"), false)
		}
	})
}

func TestImpatientCallersLeaveTheCircuitClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", defaults, lt.Hang)
		for range 100 {
			f := a.Call(within(t, time.Second), idempotent)
			lt.Equal(t, "trail", lt.Trail(f), "a:give_up:cancelled")
			lt.Equal(t, "errors.Is", errors.Is(f, context.DeadlineExceeded), true)
		}
		lt.Equal(t, "state", a.Guard.State().Status, breaker.Closed)
	})
}

func TestCancellingEndsABackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		a, began := lt.New(t, "a", defaults, lt.Down), time.Now()
		lt.Equal(t, "class", a.Call(ctx, idempotent).Class(), classify.Cancelled)
		lt.Equal(t, "time taken", time.Since(began), time.Millisecond)
		lt.Equal(t, "outcome of a call already cancelled", a.Call(ctx, unsafe).Outcome(), classify.OutcomeNotExecuted)
		lt.Equal(t, "runs", a.Runs(), 1)
	})
}

func TestATimeoutIsRetriedHoweverTheFunctionReportsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, step := range map[string]lt.Step{
			"plainly":           lt.Hang,
			"in its own words":  lt.Then(lt.Hang, lt.Return(errors.New("signal: killed"))),
			"by a nested guard": lt.New(t, "inner", defaults, lt.Hang).As(idempotent),
			"not at all":        lt.Deaf(time.Minute, lt.OK),
		} {
			a := lt.New(t, "a", oneSecond, step)
			f := a.Call(t.Context(), idempotent)
			lt.Equal(t, name, fmt.Sprint(a.Runs(), f.Class(), errors.Is(f, context.DeadlineExceeded)), fmt.Sprint(3, classify.Transient, true))
		}
		time.Sleep(time.Minute)
	})
}

func TestAnAbandonedRunStartsNoEffectAndKeepsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := oneSecond.Or(oneTry)
		p.Limits.Concurrent = 1
		pay := lt.New(t, "pay", defaults, lt.OK)
		a := lt.New(t, "a", p, lt.Deaf(time.Minute, pay.As(unsafe)), lt.OK)
		_ = a.Call(t.Context(), idempotent)
		lt.Equal(t, "while it runs", lt.Trail(a.Call(t.Context(), idempotent)), "a:skip:concurrency_limit")
		time.Sleep(time.Minute)
		lt.Equal(t, "afterwards", a.Call(t.Context(), idempotent), nil)
		lt.Equal(t, "payments", pay.Runs(), 0)
	})
}

func TestAPanicFreesWhatTheAttemptHeldAndGoesOnUp(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			p := resilience.Policy{Limits: resilience.Limits{Concurrent: 1}, Circuit: breaker.Settings{Failures: 1}, Logger: slog.New(slog.DiscardHandler)}
			p.Timeouts.Attempt = timeout
			a := lt.New(t, "a", p.Or(oneTry), lt.Down,
				func(context.Context) error { panic("boom") },
				func(context.Context) error { runtime.Goexit(); return nil }, lt.OK)
			_ = a.Call(t.Context(), idempotent)
			time.Sleep(5 * time.Second)
			began := time.Now()
			for _, want := range []any{"boom", nil} {
				var wg sync.WaitGroup
				wg.Go(func() {
					defer func() { lt.Equal(t, "panic", recover(), want) }()
					t.Error("returned", a.Call(t.Context(), idempotent))
				})
				wg.Wait()
			}
			lt.Equal(t, "the next probe", a.Call(t.Context(), idempotent), nil)
			lt.Equal(t, "its wait", time.Since(began), 0)
		})
	}
}

func TestTheContextEndsWhenTheFunctionReturns(t *testing.T) {
	var kept context.Context
	_ = lt.New(t, "a", defaults, func(ctx context.Context) error { kept = ctx; return nil }).Call(t.Context(), idempotent)
	<-kept.Done()
	lt.Equal(t, "error", kept.Err(), context.Canceled)
}

func TestOnlyTheInnermostWrapperRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := lt.New(t, "inner", defaults, lt.Down)
		outer := lt.New(t, "outer", defaults, inner.As(idempotent))
		lt.Equal(t, "reason", outer.Call(t.Context(), idempotent).Reason(), "already_retried")
		lt.Equal(t, "runs", inner.Runs(), 3)

		refused := lt.New(t, "refused", defaults, lt.Fail(classify.AuthFailure, classify.OutcomeNotExecuted))
		outer = lt.New(t, "outer", defaults, refused.As(idempotent))
		_ = outer.Call(t.Context(), idempotent)
		lt.Equal(t, "inner state", refused.Guard.State().Status, breaker.Held)
		lt.Equal(t, "outer state", outer.Guard.State().Status, breaker.Closed)
	})
}

func TestRetriesStayWithinTheBudgetInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", resilience.Policy{Circuit: breaker.Settings{Failures: 1 << 30}}, lt.Down)
		var wg sync.WaitGroup
		for range 2000 {
			wg.Go(func() { _ = a.Call(t.Context(), idempotent) })
			time.Sleep(time.Millisecond)
		}
		if wg.Wait(); a.Runs() < 2300 || a.Runs() > 2440 {
			t.Errorf("%d runs for 2000 calls, want a fifth more", a.Runs())
		}
		time.Sleep(time.Minute)
		lt.Equal(t, "a quiet client's attempts", len(a.Call(t.Context(), idempotent).Attempts()), 3)
	})
}

func TestARateLimitIsWaitedForOnlyWithinPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", resilience.Policy{Limits: resilience.Limits{RequestsPerMinute: 1}}, lt.OK)
		_ = a.Call(t.Context(), unsafe)
		f := a.Call(t.Context(), unsafe)
		lt.Equal(t, "trail", lt.Trail(f), "a:skip:rate_limit")
		lt.Equal(t, "outcome", f.Outcome(), classify.OutcomeNotExecuted)
		time.Sleep(f.RetryAfter() - time.Second)
		lt.Equal(t, "a second early", a.Call(t.Context(), unsafe), nil)
		lt.Equal(t, "gap", a.Starts()[1].Sub(a.Starts()[0]), f.RetryAfter())
	})
}

func TestTheCapQueuesSomeCallsAndRefusesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", resilience.Policy{Limits: resilience.Limits{Concurrent: 2, Queue: 1}}, lt.After(time.Second, lt.OK))
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { _ = a.Call(t.Context(), idempotent) })
		}
		synctest.Wait()
		lt.Equal(t, "running", a.Runs(), 2)
		wg.Wait()
		lt.Equal(t, "served", a.Runs(), 3)
	})
}

func TestConcurrentCallsShareNestedBudgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", defaults, lt.After(time.Second, lt.OK))
		run := resilience.WithBudget(t.Context(), resilience.Budget{Attempts: 5})
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { _ = a.Call(resilience.WithBudget(run, resilience.Budget{Attempts: 100}), idempotent) })
		}
		wg.Wait()
		f := a.Call(run, idempotent)
		lt.Equal(t, "class", f.Class(), classify.BudgetExceeded)
		lt.Equal(t, "reason", f.Reason(), "run_budget")
		lt.Equal(t, "runs", a.Runs(), 5)
		lt.Equal(t, "spent", resilience.Spent(run), resilience.Budget{Attempts: 5})
	})
}

func TestADrainedGuardTakesNoCallUntilReset(t *testing.T) {
	a := lt.New(t, "a", defaults, lt.OK)
	a.Guard.Drain()
	lt.Equal(t, "drained", lt.Trail(a.Call(t.Context(), idempotent)), "a:skip:drained")
	a.Guard.Reset()
	lt.Equal(t, "reset", a.Call(t.Context(), idempotent), nil)
}

func TestAWrongPolicyIsNamed(t *testing.T) {
	_, err := resilience.NewGuard("search", resilience.Policy{Retry: resilience.Retry{Budget: 20}})
	if err == nil || !strings.Contains(err.Error(), `"search": retry.budget`) {
		t.Errorf("got %v", err)
	}
}

func TestANilFailureIsASuccess(t *testing.T) {
	pay := lt.New(t, "pay", resilience.Policy{}, lt.Return(classify.Error(nil)))
	if err := pay.As(resilience.Unsafe)(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestASafetyWithNoNameIsUnsafe(t *testing.T) {
	pay := lt.New(t, "pay", resilience.Policy{}, lt.Down)
	err := pay.As(9)(t.Context())
	lt.Equal(t, "stopped", classify.Error(err).Stopped(), true)
	lt.Equal(t, "runs", pay.Runs(), 1)
}
