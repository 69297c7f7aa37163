package loop

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/backstop/backstop/breaker"
	"github.com/backstop/backstop/classify"
)

// What a call reports when it is refused before any attempt.
var (
	errDrained     = refusal(classify.Transient, "the target is drained; reset it to send it calls again")
	errRateLimit   = refusal(classify.Transient, "no slot under the target's rate limit comes soon enough")
	errConcurrency = refusal(classify.Transient, "the target is at its cap on concurrent calls")
	errUnhealthy   = refusal(classify.Transient, "the target is set aside for now")
	errWindow      = refusal(classify.ContextOverflow, "the request is larger than the target's context window")
	errRunBudget   = refusal(classify.BudgetExceeded, "the run's budget is spent")
	errNoTarget    = refusal(classify.ModelUnavailable, "no target can take this call")
)

func refusal(class classify.Class, text string) *classify.Failure {
	return classify.New(class, classify.OutcomeNotExecuted, errors.New(text))
}

// A denial is why a choice cannot be called now.
type denial struct {
	cause  *classify.Failure
	reason string
	wait   time.Duration // until it may; zero if there is no telling
	stated bool
	health bool // its circuit or a hold is the cause, so waiting can help
}

// admit returns the next attempt, waiting for a target if that is worth it.
// When it returns nil the call has its cause and its ending.
func (c *call) admit() *Attempt {
	for last := breaker.Last; c.ctx.Err() == nil; last = breaker.Overdue {
		// Ask strictly first: a target's standard drops only when no other meets it.
		a, _ := c.pick(breaker.Spare)
		if a != nil {
			return a
		}
		a, wait := c.pick(last)
		if a != nil {
			return a
		}
		if c.ctx.Err() != nil {
			break
		}
		if wait == 0 {
			if c.cause == nil {
				c.cause = errNoTarget
			}
			c.ending = verdict{decision: classify.GiveUp, reason: reasonNoTarget}
			return nil
		}
		c.sleep(wait)
		c.waited += wait
	}
	c.comeBack = 0
	c.giveUp(cancellation(c.ctx, c.cause), reasonCancelled)
	return nil
}

// pick offers the call to each choice in turn. If none takes it, it returns the
// shortest wait that is worth keeping, or zero.
func (c *call) pick(need breaker.Need) (*Attempt, time.Duration) {
	worth, soonest := time.Duration(math.MaxInt64), time.Duration(0)
	choices := c.plan.Choices
	for n := range choices {
		i := c.at + n
		if i >= len(choices) {
			i -= len(choices)
		}
		if reason := c.exclusion(i); reason != "" {
			c.skip(i, nil, reason, 0)
			continue
		}
		a, d := c.enter(i, need, choices[i].group.Patience)
		if a != nil {
			c.comeBack = 0
			return a, 0
		}
		// A lone target's strict refusal is no skip: it is about to be asked again.
		if need == breaker.Spare && d.health && !c.keyRefused(i, d.cause) && !c.otherReady(i, nil) {
			continue
		}
		c.deny(i, &d)
		if d.wait > 0 && (soonest == 0 || d.wait < soonest) {
			soonest = d.wait
		}
		patience := choices[i].group.Patience
		if d.stated {
			patience = max(patience, statedPatience)
		}
		if d.health && d.wait <= patience-c.waited && d.wait < c.remaining() {
			worth = min(worth, d.wait)
		}
	}
	if soonest > 0 {
		c.comeBack = soonest
	}
	if worth == math.MaxInt64 {
		return nil, 0
	}
	return nil, worth
}

// keyRefused reports whether the choice at i is held because the caller's own
// key was refused or is spent.
func (c *call) keyRefused(i int, cause *classify.Failure) bool {
	class := cause.Class()
	return c.plan.Choices[i].Payer == Caller && (class == classify.AuthFailure || class == classify.QuotaExhausted)
}

// deny records that the choice at i refused the call.
func (c *call) deny(i int, d *denial) {
	t := c.plan.Choices[i].Target
	if !c.attempted && (c.cause == nil || d.health && c.troubled == nil) {
		c.cause, c.source = d.cause, t
	}
	if !d.health {
		c.mark(i).out = d.reason
	} else if c.troubled == nil {
		c.troubled = t
	}
	if c.keyRefused(i, d.cause) {
		c.cause, c.source, c.attempted = d.cause, t, c.attempted && c.source == t
		for j := range c.plan.Choices {
			if c.plan.Choices[j].Payer == Operator {
				c.mark(j).out = reasonKeyNotLent
			}
		}
	}
	c.skip(i, d.cause, d.reason, d.wait)
}

// enter takes everything that an attempt on the choice at i needs, or nothing.
// It waits up to patience for a slot.
func (c *call) enter(i int, need breaker.Need, patience time.Duration) (*Attempt, denial) {
	choice := &c.plan.Choices[i]
	t := choice.Target
	if choice.Window > 0 && c.plan.MinTokens > choice.Window {
		return nil, denial{cause: errWindow, reason: reasonWindow}
	}
	if state := t.health.State(need); !state.Ready() {
		return nil, unhealthy(state)
	}

	a := &Attempt{Index: i, parent: c.ctx, outer: c.outer, target: t, timeout: t.group.Timeout}
	if c.budget != nil && !c.budget.reserve(c.plan, choice.Price, &a.more().reserved) {
		return nil, denial{cause: errRunBudget, reason: reasonRunBudget}
	}
	if d := c.acquire(a, need, min(patience, c.remaining())); d.cause != nil {
		c.refund(a)
		return nil, d
	}

	if t.health.Stalled() && c.plan.Safety == Idempotent && c.otherReady(i, nil) {
		if _, ok := c.ctx.Deadline(); ok {
			half := max(c.remaining()/2, 1)
			a.timeout = min(cmp.Or(a.timeout, half), half)
		}
	}
	if c.running[0] == nil {
		c.running[0] = a
	} else {
		c.running[1] = a
	}
	return a, denial{}
}

// acquire takes a's slot under the rate limits, its slot under the cap, and
// last its lease, since a hold may begin while it waits for the others.
func (c *call) acquire(a *Attempt, need breaker.Need, patience time.Duration) denial {
	t := a.target
	reservation, wait, ok := t.limiter.Reserve(c.plan.Tokens+c.plan.MaxTokens, patience)
	if !ok {
		return denial{cause: errRateLimit, reason: reasonRateLimit, wait: wait}
	}
	a.reservation = reservation
	if wait > 0 {
		c.noteWait(t, reasonRateLimit, wait)
		if c.sleep(wait); c.ctx.Err() != nil {
			reservation.Cancel()
			return denial{cause: errRateLimit, reason: reasonCancelled}
		}
	}
	if !t.bulkhead.enter(c.ctx, patience-wait) {
		reservation.Cancel()
		return denial{cause: errConcurrency, reason: reasonConcurrency}
	}
	if a.lease, ok = t.health.Allow(need); !ok {
		reservation.Cancel()
		t.bulkhead.leave()
		return unhealthy(t.health.State(need))
	}
	return denial{}
}

func unhealthy(s breaker.State) denial {
	if s.Status == breaker.Drained {
		return denial{cause: errDrained, reason: reasonDrained}
	}
	d := denial{cause: cmp.Or(s.Cause, errUnhealthy), reason: reasonHeld, wait: max(s.Wait, 1), stated: s.Stated, health: true}
	if s.Scope == breaker.Circuit {
		// The failure that opened it may be another key's, with that caller's prompt in it.
		d.cause, d.reason = errOpen, reasonOpen
	}
	return d
}

var errOpen = refusal(classify.Transient, "the circuit is open after repeated failures")

// withdraw gives back what an attempt took, when it will not be made after all.
func (c *call) withdraw(a *Attempt) {
	a.lease.Release()
	a.reservation.Cancel()
	a.target.bulkhead.leave()
	c.refund(a)
	c.forget(a)
}

func (c *call) refund(a *Attempt) {
	if c.budget != nil {
		c.budget.settle(a.reserved, spending{})
	}
}

func (c *call) forget(a *Attempt) {
	for i, running := range c.running {
		if running == a {
			c.running[i] = nil
		}
	}
}
