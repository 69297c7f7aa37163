package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/fallback"
	"github.com/backstop/backstop/internal/fault"
	lt "github.com/backstop/backstop/internal/loop/looptest"
	"github.com/backstop/backstop/resilience"
)

// heir returns a target whose input, after a handover, lists the effects.
func heir(s *lt.Script) target {
	t := to(s)
	t.Handover = func(_ context.Context, in string, effects []fallback.Effect) (string, error) {
		for _, e := range effects {
			in += fmt.Sprintf(" %s(%s)=%s", e.Name, e.Arguments, e.Result)
		}
		return in, nil
	}
	return t
}

const paid = ` pay("in")="pay"`

func TestWhatAnAgentDidDecidesWhetherItIsReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		safety       resilience.Safety
		tool         lt.Step
		blind, heirs string // the reason of the stop, or the backup's input
	}{
		"a read":          {idempotent, lt.OK, "in", "in"},
		"a refused write": {unsafe, lt.Fail(classify.ToolNotFound, classify.OutcomeNotExecuted), "in", "in"},
		"a write":         {unsafe, lt.OK, "enclosed_effect", "in" + paid},
		"a keyed write":   {resilience.Keyed, lt.OK, "enclosed_effect", "in" + paid},
		"a failed write":  {unsafe, refuse(classify.ExecutionFailed), "enclosed_effect", `in pay("in")=`},
		"a dropped write": {unsafe, lt.Down, "enclosed_possible_effect", "enclosed_possible_effect"},
		"a stop upstream": {idempotent, lt.Detailed(classify.Transient, fault.Detail{Stopped: true}), "enclosed_possible_effect", "enclosed_possible_effect"},
		"a security stop": {idempotent, lt.Return(&fault.SecurityStop{Reason: "leak"}), "leak", "leak"},
	} {
		for i, link := range []func(*lt.Script) target{to, heir} {
			synctest.Test(t, func(t *testing.T) {
				pay := lt.New(t, "pay", defaults, c.tool)
				// The agent drops the tool's error, as one that hands it to a model does.
				a, b := lt.New(t, "a", defaults, lt.Then(pay.As(c.safety), lt.Down)), lt.New(t, "b", defaults, lt.OK)
				_, err := fallback.Chain(idempotent, to(a), link(b))(t.Context(), "in")
				got := b.Inputs()
				if f := classify.Error(err); f != nil && f.Stopped() {
					got += f.Reason()
				}
				lt.Equal(t, name, got, []string{c.blind, c.heirs}[i])
				lt.Equal(t, name+": restarted", a.Runs() > 1, got == "in")
			})
		}
	}
}

func TestEffectsAddUpOverHandoversAndNestedRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pay := lt.New(t, "pay", defaults, lt.OK)
		sub := lt.New(t, "sub", defaults, lt.Then(pay.As(unsafe), lt.Down))
		a, blind := lt.New(t, "a", defaults, sub.As(idempotent)), lt.New(t, "blind", defaults, lt.OK)
		b, c := lt.New(t, "b", defaults, lt.Down, lt.Then(pay.As(unsafe), lt.Down)), lt.New(t, "c", defaults, lt.OK)
		lt.Equal(t, "answer", answer(t.Context(), fallback.Chain(idempotent, to(a), to(blind), heir(b), heir(c))), "c")
		lt.Equal(t, "b's inputs", b.Inputs(), "in"+paid+",in"+paid)
		lt.Equal(t, "c's input", c.Inputs(), "in"+paid+paid)
		lt.Equal(t, "runs", fmt.Sprint(pay.Runs(), blind.Runs()), "2 0")
	})
}

func TestAFailedHandoverStopsTheCall(t *testing.T) {
	a := lt.New(t, "a", defaults, lt.Then(lt.New(t, "pay", defaults, lt.OK).As(unsafe), lt.Down))
	b := lt.New(t, "b", defaults, lt.OK)
	backup := to(b)
	backup.Handover = func(context.Context, string, []fallback.Effect) (string, error) { return "", errors.New("no") }
	_, err := fallback.Chain(idempotent, to(a), backup)(t.Context(), "in")
	f := classify.Error(err)
	lt.Equal(t, "ending", fmt.Sprintln(f.Reason(), f.Stopped(), b.Runs()), "handover_failed true 0\n")
}

func TestAWriteStillRunningIsAPossibleEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pay := lt.New(t, "pay", defaults, lt.Deaf(time.Minute, lt.OK))
		a := lt.New(t, "a", resilience.Policy{Timeouts: resilience.Timeouts{Attempt: time.Second}}, pay.As(unsafe))
		got := answer(t.Context(), fallback.Chain(idempotent, to(a), heir(lt.New(t, "b", defaults, lt.OK))))
		lt.Equal(t, "trail", got, "a:fail_closed:enclosed_possible_effect b:skip:enclosed_possible_effect")
		time.Sleep(time.Minute)
	})
}

func TestASecurityStopEndsARunThatIgnoresIt(t *testing.T) {
	screened, pay := lt.New(t, "screened", defaults, lt.Return(&fault.SecurityStop{Reason: "leak"})), lt.New(t, "pay", defaults, lt.OK)
	a := lt.New(t, "a", defaults, lt.Then(screened.As(idempotent), lt.Deaf(0, pay.As(unsafe)), lt.OK))
	lt.Equal(t, "class", a.Call(t.Context(), idempotent).Class(), classify.SecurityStop)
	lt.Equal(t, "payments", pay.Runs(), 0)
}

func TestAHandoverMayCallItsOwnTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pay := lt.New(t, "pay", defaults, lt.OK)
		a := lt.New(t, "a", defaults, lt.Then(pay.As(unsafe), lt.Down))
		b := lt.New(t, "b", resilience.Policy{Limits: resilience.Limits{Concurrent: 1}}, lt.OK)
		backup := to(b)
		backup.Handover = func(ctx context.Context, _ string, _ []fallback.Effect) (string, error) {
			return "summary", b.As(idempotent)(ctx)
		}
		if _, err := fallback.Chain(idempotent, to(a), backup)(t.Context(), "in"); err != nil {
			t.Fatal(err)
		}
		lt.Equal(t, "runs", b.Runs(), 2)
	})
}
