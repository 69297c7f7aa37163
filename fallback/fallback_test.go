package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/backstop/backstop/breaker"
	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/fallback"
	"github.com/backstop/backstop/internal/fault"
	lt "github.com/backstop/backstop/internal/loop/looptest"
	"github.com/backstop/backstop/resilience"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	idempotent = resilience.Idempotent
	unsafe     = resilience.Unsafe
)

type target = fallback.Target[string, string]

var defaults = resilience.Policy{}

func to(s *lt.Script) target { return fallback.To(s.Guard, s.Func) }

func chain(safety resilience.Safety, scripts ...*lt.Script) resilience.Func[string, string] {
	var targets []target
	for _, s := range scripts {
		targets = append(targets, to(s))
	}
	return fallback.Chain(safety, targets...)
}

// answer returns who served a call, or else its trail.
func answer(ctx context.Context, ask resilience.Func[string, string]) string {
	out, err := ask(ctx, "in")
	if err != nil {
		return lt.Trail(err)
	}
	return out
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func refuse(class classify.Class) lt.Step {
	if class == classify.SecurityStop {
		return lt.Return(&fault.SecurityStop{Reason: "leak"})
	}
	return lt.Fail(class, classify.OutcomeFailed)
}

func TestTheClassSaysWhereACallGoes(t *testing.T) {
	for class, want := range map[classify.Class]string{ // runs of a, runs of b, a's status
		classify.Transient:        "2 1 closed",
		classify.Unknown:          "2 1 closed",
		classify.QuotaExhausted:   "1 1 held",
		classify.AuthFailure:      "1 1 held",
		classify.ModelUnavailable: "1 1 held",
		classify.ContextOverflow:  "1 1 closed",
		classify.BudgetExceeded:   "1 1 closed",
		classify.ToolNotFound:     "1 1 closed",
		classify.ExecutionFailed:  "1 1 closed",
		classify.InvalidRequest:   "1 0 closed",
		classify.ContentBlocked:   "1 0 closed",
		classify.Cancelled:        "1 0 closed",
		classify.SecurityStop:     "1 0 closed",
		classify.Denied:           "1 0 closed",
	} {
		synctest.Test(t, func(t *testing.T) {
			a, b := lt.New(t, "a", defaults, refuse(class)), lt.New(t, "b", defaults, lt.OK)
			answer(t.Context(), chain(idempotent, a, b))
			lt.Equal(t, string(class), fmt.Sprint(a.Runs(), b.Runs(), a.Guard.State().Status), want)
		})
	}
}

func TestAWriteMovesOnlyIfItIsProvedNotToHaveRun(t *testing.T) {
	for _, c := range []struct {
		safety  resilience.Safety
		outcome classify.Outcome
		want    string
	}{
		{unsafe, classify.OutcomeNotExecuted, "b"},
		{unsafe, classify.OutcomeFailed, "a:give_up:not_idempotent b:skip:not_idempotent"},
		{unsafe, classify.OutcomeUnknown, "a:fail_closed:ambiguous_outcome b:skip:ambiguous_outcome"},
		{resilience.Keyed, classify.OutcomeNotExecuted, "b"},
		{resilience.Keyed, classify.OutcomeUnknown, "a:retry:retryable a:retry:retryable a:fail_closed:ambiguous_outcome b:skip:ambiguous_outcome"},
	} {
		synctest.Test(t, func(t *testing.T) {
			a, b := lt.New(t, "a", defaults, lt.Fail(classify.Transient, c.outcome)), lt.New(t, "b", defaults, lt.OK)
			lt.Equal(t, fmt.Sprint(c.safety, " ", c.outcome), answer(t.Context(), chain(c.safety, a, b)), c.want)
			lt.Equal(t, "b ran", b.Runs() > 0, c.want == "b")
		})
	}
}

func TestABlockedCallMovesIfThePolicyOptsIn(t *testing.T) {
	a := lt.New(t, "a", resilience.Policy{ContentBlocked: resilience.Failover}, refuse(classify.ContentBlocked))
	lt.Equal(t, "answer", answer(t.Context(), chain(idempotent, a, lt.New(t, "b", defaults, lt.OK))), "b")
}

func TestABackupsComplaintDoesNotHideTheFirstCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := lt.New(t, "a", defaults, lt.Down), lt.New(t, "b", defaults, refuse(classify.InvalidRequest))
		out, err := chain(idempotent, a, b)(t.Context(), "in")
		f := classify.Error(err)
		lt.Equal(t, "reported", fmt.Sprintln(out, f.Source(), f.Class()), "a a transient\n")
		lt.Equal(t, "with a third", answer(t.Context(), chain(idempotent, a, b, lt.New(t, "c", defaults, lt.OK))), "c")
	})
}

func TestAnOverflowIsCompactedOnceAndThenNeedsALargerWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		overflow := refuse(classify.ContextOverflow)
		a := lt.New(t, "a", resilience.Policy{Limits: resilience.Limits{Concurrent: 1}}, overflow, lt.OK, overflow)
		small, large := lt.New(t, "small", defaults, lt.OK), lt.New(t, "large", defaults, lt.OK)
		targets := []target{to(a), to(small), to(large)}
		targets[0].ContextWindow, targets[1].ContextWindow, targets[2].ContextWindow = 8000, 8000, 16000
		targets[0].Compact = func(ctx context.Context, _ string, _ *classify.Failure) (string, bool) {
			return "short", a.Call(ctx, idempotent) == nil // the same model writes the summary
		}
		lt.Equal(t, "answer", answer(t.Context(), fallback.Chain(idempotent, targets...)), "large")
		lt.Equal(t, "inputs", a.Inputs()+" "+small.Inputs()+" "+large.Inputs(), "in,in,short  in")
	})
}

func TestTwoFunctionsMayShareAGuard(t *testing.T) {
	a, b := lt.New(t, "a", defaults, refuse(classify.ToolNotFound)), lt.New(t, "b", defaults, lt.OK)
	lt.Equal(t, "answer", answer(t.Context(), fallback.Chain(idempotent, to(a), fallback.To(a.Guard, b.Func))), "b")
}

func TestAReadyBackupIsNotKeptWaiting(t *testing.T) {
	for want, step := range map[string]lt.Step{"0s": lt.Limited(3 * time.Second), "1s": lt.Hang} {
		synctest.Test(t, func(t *testing.T) {
			a, began := lt.New(t, "a", resilience.Policy{Timeouts: resilience.Timeouts{Attempt: time.Second}}, step), time.Now()
			lt.Equal(t, "answer", answer(t.Context(), chain(idempotent, a, lt.New(t, "b", defaults, lt.OK))), "b")
			lt.Equal(t, "time taken", time.Since(began).String(), want)
		})
	}
}

func TestWhenEveryTargetIsHeldTheSoonestIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := lt.New(t, "a", defaults, lt.Limited(20*time.Second), lt.OK), lt.New(t, "b", defaults, lt.Limited(5*time.Minute))
		ask, began := chain(idempotent, a, b), time.Now()
		_, err := ask(within(t, time.Second), "in")
		lt.Equal(t, "when to come back", classify.Error(err).RetryAfter(), 20*time.Second)
		lt.Equal(t, "answer", answer(t.Context(), ask), "a")
		lt.Equal(t, "time taken", time.Since(began), 20*time.Second)
	})
}

func TestAnOpenPrimaryIsSkippedAndComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := lt.New(t, "a", defaults, lt.Down, lt.Down, lt.Down, lt.Down, lt.Down, lt.OK), lt.New(t, "b", defaults, lt.OK)
		ask := chain(idempotent, a, b)
		for range 50 {
			lt.Equal(t, "answer", answer(t.Context(), ask), "b")
		}
		lt.Equal(t, "runs", a.Runs(), 5)
		time.Sleep(5 * time.Second)
		lt.Equal(t, "answer", answer(t.Context(), ask), "a")
		lt.Equal(t, "status", a.Guard.State().Status, breaker.Closed)
	})
}

func TestAnOpenPrimaryIsTriedWhenTheBackupIsAtItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", resilience.Policy{Circuit: breaker.Settings{Failures: 1, LastFailures: 20}}, lt.Down, lt.OK)
		ask := chain(idempotent, a, lt.New(t, "b", resilience.Policy{Limits: resilience.Limits{RequestsPerMinute: 1}}, lt.OK))
		lt.Equal(t, "answers", answer(t.Context(), ask)+answer(t.Context(), ask), "ba")
	})
}

func TestAHungPrimaryIsLeftThoughOnlyCallersTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ask := chain(idempotent, lt.New(t, "a", defaults, lt.Hang), lt.New(t, "b", defaults, lt.OK))
		lt.Equal(t, "first", answer(within(t, 20*time.Second), ask), "a:give_up:cancelled b:skip:cancelled")
		began := time.Now()
		lt.Equal(t, "second", answer(within(t, 20*time.Second), ask), "b")
		lt.Equal(t, "time taken", time.Since(began), 10*time.Second)
	})
}

func TestACallCancelledInAQueueDoesNotMoveOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", resilience.Policy{Limits: resilience.Limits{Concurrent: 1}}, lt.After(time.Minute, lt.OK))
		b := lt.New(t, "b", defaults, lt.OK)
		var wg sync.WaitGroup
		wg.Go(func() { _ = a.Call(t.Context(), unsafe) })
		synctest.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := chain(unsafe, a, b)(ctx, "in")
		lt.Equal(t, "cancelled", errors.Is(err, context.Canceled), true)
		lt.Equal(t, "runs", b.Runs(), 0)
		wg.Wait()
	})
}

func TestASuccessfulCallAllocatesAtMostTwice(t *testing.T) {
	echo := func(_ context.Context, n int) (int, error) { return n, nil }
	a, b := lt.New(t, "a", defaults).Guard, lt.New(t, "b", defaults).Guard
	for _, safety := range []resilience.Safety{idempotent, unsafe} {
		ask, ctx := fallback.Chain(safety, fallback.To(a, echo), fallback.To(b, echo)), t.Context()
		if n := testing.AllocsPerRun(100, func() { _, _ = ask(ctx, 1000) }); n > 2 {
			t.Errorf("%v: %v allocations", safety, n)
		}
	}
}
