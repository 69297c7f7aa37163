package loop

import (
	"math"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/backstop/backstop/breaker"
	"github.com/backstop/backstop/classify"
)

// conclude ends an attempt's context and turns its error into a failure.
// It reports true for a success.
func (c *call) conclude(a *Attempt, err error) (*classify.Failure, bool) {
	if err == nil && a.extra != nil && a.kept {
		return nil, true
	}
	seen := a.end(err != nil)
	if seen != nil && seen.halted != nil {
		err = seen.halted
	}
	if err == nil {
		return nil, true
	}

	f := a.target.group.Classifier.Error(err)
	d, outcome := f.Detail(), f.Outcome()
	if (c.plan.Kind == Function || c.plan.Kind == Tool) && !d.Asserted {
		outcome = classify.OutcomeUnknown // it may have written before the step that was refused
	}
	if seen != nil && seen.spent != nil && seen.spent.Class() == f.Class() {
		// An SDK may have turned the nested loop's failure into its own error.
		d.Spent, d.Stopped = true, d.Stopped || seen.spent.Stopped()
	}
	enclosed := seen.enclosure()
	switch c.fresh = enclosed != noEffect; enclosed {
	case possibleEffect:
		outcome = classify.OutcomeUnknown
	case knownEffects:
		outcome = outcome.Worst(classify.OutcomeFailed)
		c.effects = append(c.effects, seen.effects...)
	case noEffect:
	}
	c.enclosed = max(c.enclosed, enclosed)
	if c.outcome == "" {
		c.outcome = outcome
	}
	c.outcome = c.outcome.Worst(outcome)

	f = f.With(d, outcome, nil)
	if c.ctx.Err() != nil {
		f = cancellation(c.ctx, f)
	}
	return f, false
}

// adopt makes f the failure that the call will report, unless it is only a
// backup's complaint about a request meant for another target.
func (c *call) adopt(a *Attempt, f *classify.Failure) bool {
	if c.troubled == nil {
		c.troubled = a.target
	}
	if f.Class() == classify.InvalidRequest && c.troubled != a.target && c.plan.Safety == Idempotent && !c.fresh {
		return false
	}
	c.cause, c.source, c.attempted = f, a.target, true
	return true
}

func (c *call) situation(a *Attempt, f *classify.Failure) situation {
	return situation{
		safety: c.plan.Safety, class: f.Class(), outcome: c.outcome, detail: f.Detail(),
		enclosed: c.enclosed, fresh: c.fresh, backup: c.troubled != a.target,
		remaining: c.remaining(),
	}
}

func (c *call) mayRepair(a *Attempt, f *classify.Failure) bool {
	s, m := c.situation(a, f), c.mark(a.Index)
	may := !m.repaired && repairable(&s)
	m.repaired = m.repaired || may
	return may
}

// repair ends an attempt whose cause has been mended, and so is no one's fault.
func (c *call) repair(a *Attempt, f *classify.Failure) {
	a.lease.Release()
	c.record(a, f, verdict{decision: classify.Retry, reason: reasonRepaired})
	c.at = a.Index
}

// blame tells the target's health of a failure, and reports whether another
// target is ready to take the call.
func (c *call) blame(a *Attempt, f *classify.Failure) (otherReady bool) {
	otherReady = c.otherReady(a.Index, f)
	d, class := f.Detail(), f.Class()
	if c.plan.Kind == Tool && class == classify.Unknown || c.plan.Kind == HTTP && d.RateLimit && d.Wait == 0 {
		a.lease.Release()
	} else {
		a.lease.Done(f, need(otherReady))
	}
	if class != classify.Cancelled {
		a.target.failures.Add(1)
	}
	if class == classify.Transient || class == classify.Unknown {
		a.target.retries.fail()
	}
	return otherReady
}

func need(otherReady bool) breaker.Need {
	if otherReady {
		return breaker.Spare
	}
	return breaker.Last
}

// advance decides what follows a failure, waits if that is a retry, and
// reports whether the call goes on.
func (c *call) advance(a *Attempt, f *classify.Failure) bool {
	t, m, s := a.target, c.mark(a.Index), c.situation(a, f)
	if s.class == classify.Unknown {
		m.unknowns++
	}
	s.tries, s.unknowns = m.tries, m.unknowns
	s.otherReady = c.blame(a, f)
	s.backoff = delay(&t.group.Settings, m.tries)
	s.takeover = c.takeover(a.Index)

	// A keyed call that may have run has only this target, whatever else is ready.
	other := s.otherReady && s.movable(&t.group.Settings)
	health := t.health.State(need(other))
	s.held, s.stated = max(health.Wait, s.detail.Wait), health.Stated || s.detail.Wait > 0
	if health.Status == breaker.Drained {
		s.held = math.MaxInt64
	}
	s.affordable = t.retries.affords(other)

	v := decide(&s, &t.group.Settings)
	if v.decision == classify.Failover {
		if !v.revisit {
			m.out = v.reason
		}
		c.ruleOut(a.Index, f)
		if s.class == classify.BudgetExceeded && c.budget.refused() {
			v = verdict{decision: classify.GiveUp, reason: reasonRunBudget} // every backup shares it
		} else if !c.anyLeft() {
			v.decision = classify.GiveUp
		}
	}
	c.record(a, f, v)
	c.ending = v

	switch v.decision {
	case classify.Retry:
		t.retries.spend()
		c.at = a.Index
		c.sleep(v.wait)
		return true
	case classify.Failover:
		c.at = (a.Index + 1) % len(c.plan.Choices)
		return true
	default:
		return false
	}
}

// ruleOut marks the choices that a failure on the one at i makes useless.
func (c *call) ruleOut(i int, f *classify.Failure) {
	choices := c.plan.Choices
	for j := range choices {
		if j != i && c.eligible(j) {
			c.mark(j).out = ruledOut(&choices[i], &choices[j], f)
		}
	}
}

func (c *call) eligible(i int) bool { return c.exclusion(i) == "" }

// exclusion returns why the choice at i cannot serve this call, or "".
func (c *call) exclusion(i int) string {
	choice := &c.plan.Choices[i]
	switch {
	case choice.Skip != "":
		return choice.Skip
	case c.mark(i).out != "":
		return c.mark(i).out
	case c.enclosed != noEffect && !choice.TakesOver:
		return reasonNoHandover
	case c.plan.Safety != Idempotent && c.outcome != "" && c.outcome != classify.OutcomeNotExecuted && i != c.at:
		return reasonNotIdempotent
	}
	return ""
}

func (c *call) anyLeft() bool {
	for i := range c.plan.Choices {
		if c.eligible(i) {
			return true
		}
	}
	return false
}

func (c *call) takeover(from int) bool {
	for i := range c.plan.Choices {
		if i != from && c.plan.Choices[i].TakesOver && c.eligible(i) {
			return true
		}
	}
	return false
}

// otherReady reports whether a healthy choice is left besides the one at i and
// those that f, if not nil, rules out.
func (c *call) otherReady(i int, f *classify.Failure) bool {
	choices := c.plan.Choices
	for j := range choices {
		if j != i && choices[j].Skip == "" && c.mark(j).out == "" &&
			(f == nil || ruledOut(&choices[i], &choices[j], f) == "") &&
			choices[j].health.State(breaker.Spare).Ready() {
			return true
		}
	}
	return false
}

// delay returns the backoff after the given number of tries. It grows sixfold
// so that the first retry is quick, and yet three attempts outlast the blip
// that an official SDK's three would.
func delay(p *Settings, tries int) (d time.Duration) {
	b := backoff.ExponentialBackOff{
		InitialInterval: min(p.Backoff, p.MaxBackoff), MaxInterval: p.MaxBackoff,
		Multiplier: 6, RandomizationFactor: 0.2, Clock: backoff.SystemClock,
	}
	b.Reset()
	for range min(tries, 32) {
		d = b.NextBackOff()
	}
	return min(d, p.MaxBackoff)
}

// remaining returns the time until the caller's deadline.
func (c *call) remaining() time.Duration {
	if deadline, ok := c.ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return math.MaxInt64
}

// sleep waits for d, or until the caller gives up.
func (c *call) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-c.ctx.Done():
	}
}
