package breaker

import (
	"errors"
	"time"

	"github.com/backstop/backstop/classify"
)

// weakStrikes is how many calls in a row it takes to hold on wording alone,
// since one odd request can draw such a reply.
const weakStrikes = 3

// A Lease is leave to make one call. End it once, with Done or Release.
// A probe's slot expires by itself, so a lost lease blocks nobody for long.
type Lease struct {
	target *Target
	began  time.Duration
	trial  [3]bool // by Scope: the gates that this call puts to the test
}

// Elapsed returns the time since the lease was given.
func (l Lease) Elapsed() time.Duration { return l.target.breaker.now() - l.began }

// Probe reports whether the call will decide if a shut target reopens.
func (l Lease) Probe() bool { return l.trial != [3]bool{} }

// Release ends the lease with no effect on the target's health.
func (l Lease) Release() {
	if l.Probe() {
		l.settle(func(time.Duration) *gate { return nil })
	}
}

// Done ends the lease with the call's failure, or nil for a success. Need says
// whether the caller has another target to turn to.
//
// A cancelled call does not count, unless it had run for 10 s with no success
// on its model meanwhile; otherwise a hung target would never be left.
func (l Lease) Done(f *classify.Failure, need Need) {
	if f == nil {
		l.succeed()
		return
	}
	l.settle(func(now time.Duration) *gate { return l.fail(f, need, now) })
}

// Confirm reopens what a probe was testing, ahead of Done. It is for a stream,
// whose first content shows that the target works long before it ends.
func (l *Lease) Confirm() {
	if l.Probe() {
		l.succeed()
		l.trial = [3]bool{}
	}
}

// settle frees the lease's probe slots, runs apply under the lock and publishes
// the changes. Apply returns the gate whose end it put off, if any.
func (l Lease) settle(apply func(now time.Duration) *gate) {
	b := l.target.breaker
	b.mu.Lock()
	defer b.unlock()
	now := b.now()
	for _, g := range l.target.gates {
		g.expire(now)
		if l.trial[g.scope] && g.probe == l.began {
			g.probing = false
		}
	}
	extended := apply(now)
	for _, g := range l.target.gates {
		b.publish(g, now, g == extended)
	}
}

func (l Lease) succeed() {
	t, c := l.target, l.target.circuit
	now := t.breaker.now()
	c.successes.add(now)
	c.succeeded.Store(int64(now) + 1)
	if t.quiet() {
		return
	}
	l.settle(func(time.Duration) *gate {
		c.succeed(l.trial[Circuit])
		for _, g := range t.gates[:Circuit] {
			g.strikes = 0
			switch {
			case !l.trial[g.scope]:
			case g.timed && g.placed > l.began: // a wait newer than this probe still binds
				g.tested = false
			default:
				g.closure = closure{}
			}
		}
		return nil
	})
}

func (l Lease) fail(f *classify.Failure, need Need, now time.Duration) *gate {
	t, d := l.target, f.Detail()
	if d.Echoed {
		return nil
	}
	switch f.Class() {
	case classify.Cancelled:
		if last := t.circuit.succeeded.Load(); now-l.began >= stall && (last == 0 || last <= int64(l.began)) {
			t.circuit.stalled.Store(true)
			return l.count(timedOut(), need, now)
		}
	case classify.Transient, classify.Unknown:
		var extended *gate
		if !d.RateLimit {
			extended = l.count(f, need, now)
		}
		if g := t.gates[Model]; !d.Spent && d.Wait > 0 {
			g.pause(now, d.Wait, true, f)
			return g
		} else if !d.Spent && d.RateLimit {
			g.pause(now, t.breaker.settings.Pause, false, f)
		}
		return extended
	case classify.QuotaExhausted, classify.AuthFailure, classify.ModelUnavailable:
		if d.Spent {
			break
		}
		if d.PerModel || f.Class() == classify.ModelUnavailable {
			return l.hold(t.gates[Model], f, now)
		}
		return l.hold(t.gates[Key], f, now)
	default:
	}
	return nil
}

func (l Lease) count(f *classify.Failure, need Need, now time.Duration) *gate {
	if c := l.target.circuit; c.fail(&l.target.breaker.settings, now, need, l.trial[Circuit], f) {
		return &c.gate
	}
	return nil
}

func (l Lease) hold(g *gate, f *classify.Failure, now time.Duration) *gate {
	d, first := f.Detail(), l.target.breaker.settings.Hold
	g.strikes++
	switch {
	case d.Wait > 0:
		g.suspend(now, min(d.Wait, longest), f)
		g.pause(now, d.Wait, true, f)
	case g.tested && l.trial[g.scope]:
		g.suspend(now, max(first, min(2*g.delay, longest)), f)
	case !g.tested && (d.Structured || g.strikes >= weakStrikes):
		g.suspend(now, first, f)
	default:
		return nil
	}
	return g
}

func timedOut() *classify.Failure {
	return classify.New(classify.Transient, classify.OutcomeUnknown, errStalled)
}

var errStalled = errors.New("timed out: callers gave up waiting for an answer")
