package loop

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/backstop/backstop/breaker"
	"github.com/backstop/backstop/classify"
)

// grace is how long a cancelled function has to say what became of its call.
const grace = 25 * time.Millisecond

// A race is an attempt and its hedge, each on a goroutine of its own.
//
// failsafe-go's hedging is not used: it takes the first result even if that is
// an error, drops the loser's unclosed, and cannot be told of an effect.
type race struct {
	owner   atomic.Pointer[Attempt] // the one that has begun an effect
	claimed chan struct{}
	left    [2]*Attempt // those that were still running when the call moved on
}

// claim reports whether a may have effects. Only one attempt of a race may.
func (r *race) claim(a *Attempt) bool {
	if r.owner.CompareAndSwap(nil, a) {
		close(r.claimed)
	}
	return r.owner.Load() == a
}

// collected reports whether a has returned. If not, it keeps its slot until it does.
func (r *race) collected(a *Attempt) bool { return r.left[0] != a && r.left[1] != a }

func (c *call) needsWatch(a *Attempt) bool {
	return a.timeout > 0 && !c.plan.SelfTimed || c.mayHedge(a)
}

func (c *call) mayHedge(a *Attempt) bool {
	return a.target.group.HedgeAfter > 0 && c.plan.Safety == Idempotent && c.enclosed == noEffect && !c.mark(a.Index).repaired
}

// A runner is one attempt of a race.
type runner struct {
	attempt *Attempt
	expired <-chan struct{} // its context's end, until that has been seen
	overdue <-chan time.Time
	quit    chan struct{} // closed when nobody waits for it any more
}

// A finish is a result, or the panic or exit that took its place.
type finish[Out any] struct {
	result[Out]
	returned bool
	panicked any
}

// watch runs an attempt that has a timeout or may be hedged. It returns the
// first success, or else the last failure.
func watch[In, Out any](c *call, first *Attempt, steps *Steps[In, Out], in In) result[Out] {
	r := &race{claimed: make(chan struct{})}
	claimed := r.claimed
	done := make(chan finish[Out])
	runners := [2]runner{launch(c.plan, first, r, steps, in, done)}
	defer func() { // on a panic too
		for i := range runners {
			r.leave(&runners[i], i)
		}
	}()

	var hedge <-chan time.Time
	if c.mayHedge(first) {
		timer := time.NewTimer(first.target.group.HedgeAfter)
		defer timer.Stop()
		hedge = timer.C
	}

	for {
		var got finish[Out]
		select {
		case got = <-done:
		case <-hedge:
			if r.owner.Load() == nil {
				if second := c.hedge(first); second != nil {
					runners[1] = launch(c.plan, second, r, steps, in, done)
				}
			}
			continue
		case <-claimed:
			claimed = nil
			for i := range runners {
				if a := runners[i].attempt; a != nil && a != r.owner.Load() {
					c.lose(r, &runners[i], i)
				}
			}
			continue
		case <-runners[0].expired:
			runners[0].expired, runners[0].overdue = nil, time.After(grace)
			continue
		case <-runners[1].expired:
			runners[1].expired, runners[1].overdue = nil, time.After(grace)
			continue
		case <-runners[0].overdue:
			got = abandon[Out](r, runners[0], 0)
		case <-runners[1].overdue:
			got = abandon[Out](r, runners[1], 1)
		}

		this, other := 0, 1
		if runners[1].attempt == got.attempt {
			this, other = 1, 0
		}
		runners[this] = runner{}
		if !got.returned {
			if got.panicked == nil {
				runtime.Goexit()
			}
			panic(got.panicked)
		}
		if runners[other].attempt == nil {
			return got.result
		}
		if got.err != nil {
			got.attempt.end(true) // from here on it can claim nothing
		}
		// Claiming for a success keeps the other from starting an effect, and
		// fails if it already has: then the other's result is the one that counts.
		if got.err == nil && r.claim(got.attempt) || r.owner.Load() == got.attempt || c.decisive(got.attempt, got.err) {
			if r.claim(got.attempt) {
				c.lose(r, &runners[other], other)
				return got.result
			}
		}
		if got.err == nil && steps.Discard != nil {
			steps.Discard(got.out)
		}
		c.dropOut(got.attempt, got.err, r.owner.Load() != nil)
	}
}

func launch[In, Out any](plan *Plan, a *Attempt, r *race, steps *Steps[In, Out], in In, done chan<- finish[Out]) runner {
	a.more().race = r
	run, release := runner{attempt: a, quit: make(chan struct{})}, func() {}
	if !plan.SelfTimed {
		if a.timeout > 0 {
			a.parent, release = context.WithTimeout(a.parent, a.timeout)
		}
		run.expired = a.Done()
	}
	go func() {
		got := finish[Out]{result: result[Out]{attempt: a}}
		defer func() {
			if got.panicked = recover(); got.panicked != nil {
				// The caller panics with the same value, but on another stack.
				cmp.Or(a.target.group.telemetry.Logger, slog.Default()).Error("backstop: attempt panicked",
					"target", a.target.name, "stack", string(debug.Stack()))
			}
			select {
			case done <- got:
			case <-run.quit:
				if got.returned && got.err == nil && steps.Discard != nil {
					steps.Discard(got.out)
				}
				a.target.bulkhead.leave()
			}
			release()
		}()
		got.out, got.err = steps.Do(a, in)
		got.returned = true
	}()
	return run
}

// leave stops waiting for a runner, if it is still in the race.
func (r *race) leave(run *runner, i int) {
	if run.attempt != nil {
		r.left[i] = run.attempt
		close(run.quit)
		*run = runner{}
	}
}

// abandon gives up on a function that has ignored the end of its context.
func abandon[Out any](r *race, run runner, i int) finish[Out] {
	a := run.attempt
	r.leave(&run, i)
	err := fmt.Errorf("no answer after %v: %w", a.Elapsed().Round(time.Millisecond), a.Err())
	return finish[Out]{result: result[Out]{attempt: a, err: err}, returned: true}
}

// hedge admits a second attempt if one can start at once: on the next ready
// target, or else on the same one.
func (c *call) hedge(first *Attempt) *Attempt {
	if c.ctx.Err() != nil || !first.target.retries.affords(true) {
		return nil
	}
	choices := c.plan.Choices
	for n := range choices {
		i := (first.Index + 1 + n) % len(choices)
		// A slow answer says nothing of whether the caller's own key is good.
		if !c.eligible(i) || choices[first.Index].Payer == Caller && choices[i].Payer == Operator {
			continue
		}
		if a, _ := c.enter(i, breaker.Spare, 0); a != nil && c.start(a) {
			first.target.retries.spend()
			first.target.hedges.Add(1)
			c.noteHedge(a)
			return a
		}
	}
	return nil
}

// decisive reports whether a failure must end the race: nothing may outrun a stop.
func (c *call) decisive(a *Attempt, err error) bool {
	seen := a.end(err != nil)
	if seen != nil && seen.halted != nil {
		return true
	}
	f := a.target.group.Classifier.Error(err)
	return f != nil && (f.Stopped() || f.Class() == classify.SecurityStop)
}

var errHedgeLost = classify.New(classify.Cancelled, classify.OutcomeUnknown, context.Canceled)

// lose cancels the attempt that lost a race, and does not blame its target.
func (c *call) lose(r *race, run *runner, i int) {
	a := run.attempt
	r.leave(run, i)
	c.dropOut(a, nil, true)
}

// dropOut records an attempt that ended while the other of its race goes on.
func (c *call) dropOut(a *Attempt, err error, lost bool) {
	if lost {
		a.end(true)
		a.lease.Release()
		c.record(a, errHedgeLost, verdict{decision: classify.Hedge, reason: reasonHedgeLost})
		return
	}
	f, _ := c.conclude(a, err)
	c.blame(a, f)
	c.record(a, f, verdict{decision: classify.Hedge, reason: reasonRetryable})
	if class := f.Class(); class != classify.Transient && class != classify.Unknown {
		c.mark(a.Index).out = reasonNotRetryable
	}
}
