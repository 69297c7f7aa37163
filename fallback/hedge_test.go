package fallback_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/backstop/backstop/breaker"
	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/fallback"
	"github.com/backstop/backstop/internal/fault"
	lt "github.com/backstop/backstop/internal/loop/looptest"
	"github.com/backstop/backstop/resilience"
)

var hedged = resilience.Policy{HedgeAfter: time.Second}

func TestWhoWinsARace(t *testing.T) {
	slow := func(step lt.Step) lt.Step { return lt.After(2*time.Second, step) }
	for name, c := range map[string]struct {
		safety resilience.Safety
		a, b   lt.Step
		want   string
	}{
		"the first success":         {idempotent, lt.Hang, lt.OK, "b"},
		"not a quick failure":       {idempotent, slow(lt.OK), lt.Down, "a"},
		"not the hedge's complaint": {idempotent, slow(lt.OK), refuse(classify.InvalidRequest), "a"},
		"the hedge, after a fault":  {idempotent, slow(lt.Down), slow(lt.OK), "b"},
		"a refusal that is final":   {idempotent, slow(refuse(classify.ContentBlocked)), slow(lt.OK), "b:hedge:hedge_lost a:give_up:not_retryable"},
		"a stop":                    {idempotent, slow(lt.OK), lt.Return(&fault.SecurityStop{Reason: "leak"}), "a:hedge:hedge_lost b:fail_closed:leak"},
		"a write has no rival":      {unsafe, slow(lt.OK), lt.OK, "a"},
		"nor has a keyed one":       {resilience.Keyed, slow(lt.OK), lt.OK, "a"},
	} {
		synctest.Test(t, func(t *testing.T) {
			lt.Equal(t, name, answer(t.Context(), chain(c.safety, lt.New(t, "a", hedged, c.a), lt.New(t, "b", defaults, c.b))), c.want)
		})
	}
}

func TestLosersAreNotBlamedAndHedgesAreBudgeted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", resilience.Policy{HedgeAfter: time.Millisecond}, lt.After(2*time.Millisecond, lt.OK))
		b := lt.New(t, "b", defaults, lt.OK)
		for range 500 {
			answer(t.Context(), chain(idempotent, a, b))
		}
		if b.Runs() < 100 || b.Runs() > 115 {
			t.Errorf("%d hedges in 500 slow calls, want a fifth", b.Runs())
		}
		lt.Equal(t, "status", a.Guard.State().Status, breaker.Closed)
	})
}

func TestOnlyOneAgentOfARaceHasEffects(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Second, 2 * time.Second, 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			pay := lt.New(t, "pay", defaults, lt.After(time.Minute, lt.OK))
			a, b := lt.New(t, "a", hedged, lt.Deaf(delay, pay.As(unsafe))), lt.New(t, "b", defaults, lt.Deaf(time.Second, pay.As(unsafe)))
			_, err := chain(idempotent, a, b)(t.Context(), "in")
			time.Sleep(time.Hour)
			lt.Equal(t, fmt.Sprint("after ", delay), fmt.Sprint(pay.Runs(), err), "1 <nil>")
		})
	}
}

func TestALoserTakesOverOnlyThroughItsHandover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", hedged, lt.Hang, lt.OK)
		b := lt.New(t, "b", defaults, lt.Then(lt.New(t, "pay", defaults, lt.OK).As(unsafe), lt.Down))
		lt.Equal(t, "answer", answer(t.Context(), fallback.Chain(idempotent, heir(a), to(b))), "a")
		lt.Equal(t, "inputs", a.Inputs(), "in,in"+paid)
	})
}

func TestAnHeirIsNotHedgedWithAnInputMeantForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := lt.New(t, "a", defaults, lt.Then(lt.New(t, "pay", defaults, lt.OK).As(unsafe), lt.Down))
		b, c := lt.New(t, "b", hedged, lt.After(time.Minute, lt.OK)), lt.New(t, "c", defaults, lt.OK)
		lt.Equal(t, "answer", answer(t.Context(), fallback.Chain(idempotent, to(a), heir(b), heir(c))), "b")
	})
}

func TestHedgingCutsTheTailThreefoldForUnderATenthMoreCalls(t *testing.T) {
	const calls, usual = 4000, 100 * time.Millisecond
	measure := func(p resilience.Policy) (p99 time.Duration, runs int) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			latencies := make(chan time.Duration, 2*calls)
			for range cap(latencies) {
				d := usual*8/10 + time.Duration(random.Int64N(int64(usual*4/10)))
				if random.IntN(20) == 0 {
					d *= 20
				}
				latencies <- d
			}
			a := lt.New(t, "a", p, func(ctx context.Context) error { return lt.After(<-latencies, lt.OK)(ctx) })
			took := make([]time.Duration, calls)
			for i := range took {
				began := time.Now()
				lt.Equal(t, "failure", a.Call(t.Context(), idempotent), nil)
				took[i] = time.Since(began)
			}
			slices.Sort(took)
			p99, runs = took[calls*99/100], a.Runs()
		})
		return p99, runs
	}
	plain, _ := measure(defaults)
	p99, runs := measure(resilience.Policy{HedgeAfter: usual * 3 / 2})
	t.Logf("p99 %v unhedged, %v hedged, with %d runs for %d calls", plain, p99, runs, calls)
	if 3*p99 > plain || runs >= calls*11/10 {
		t.Fail()
	}
}
