package breaker

import (
	"sync/atomic"
	"time"

	"github.com/backstop/backstop/classify"
)

// A Target is one key and model at a provider.
type Target struct {
	breaker *Breaker
	circuit *circuit
	gates   [3]*gate // by Scope
	drained atomic.Bool
}

// Healthy reports that the target is in service with nothing counted against
// it, so that every [Need] is met. It takes no lock.
func (t *Target) Healthy() bool {
	return !t.gates[Key].watched.Load() && !t.gates[Model].watched.Load() &&
		!t.gates[Circuit].watched.Load() && !t.drained.Load()
}

// State returns the target's health as a caller with that need would find it.
// When several things shut it, Wait is the longest, and the rest describes the
// first in the order of the scopes.
func (t *Target) State(need Need) State {
	if t.Healthy() {
		return State{}
	}
	t.breaker.mu.Lock()
	defer t.breaker.unlock()
	return t.state(need, t.breaker.now())
}

func (t *Target) state(need Need, now time.Duration) (s State) {
	if t.drained.Load() {
		return State{Status: Drained}
	}
	b := t.breaker
	for _, g := range t.gates {
		if !g.shut() || g.scope == Circuit && t.circuit.waived(need, &b.settings) {
			continue
		}
		if g.timed && now >= g.until {
			g.expire(now)
			b.publish(g, now, false)
		}
		switch next := g.state(need, now); {
		case next.Status == Closed:
		case s.Status == Closed || s.Wait == 0 && next.Wait > 0:
			s = next
		case next.Wait > s.Wait:
			s.Wait, s.Stated = next.Wait, next.Stated
		}
	}
	return s
}

// Allow asks to make one call. If ok, the caller must end the lease.
// If not, [Target.State] says why.
func (t *Target) Allow(need Need) (lease Lease, ok bool) {
	b, recent := t.breaker, &t.circuit.recent
	lease = Lease{target: t, began: b.now(), successes: recent.successes.Load()}
	if t.Healthy() && !recent.stale(lease.began) {
		return lease, true
	}
	b.mu.Lock()
	defer b.unlock()
	now := b.now()
	recent.roll(now)
	if !t.state(need, now).Ready() {
		return Lease{}, false
	}
	lease.began = now
	for _, g := range t.gates {
		if !g.needsProbe(need) {
			continue
		}
		lease.marks |= 1 << g.scope
		if g.scope != Circuit || !t.circuit.waived(need, &b.settings) {
			g.beginProbe(need, now)
			b.publish(g, now, false)
		}
	}
	return lease, true
}

// Stalled reports that a caller gave up on this model after a long silence and
// that no call has succeeded since.
func (t *Target) Stalled() bool { return t.circuit.stalled.Load() }

// Hold shuts one scope of the target on evidence from elsewhere, such as
// another process. It causes no [Change]. A stated wait binds every caller for
// its whole length; any other lasts until a probe succeeds, the first after wait.
func (t *Target) Hold(scope Scope, wait time.Duration, stated bool, cause *classify.Failure) {
	t.edit(scope, func(g *gate, now time.Duration) {
		if stated && scope != Circuit {
			g.pause(now, wait, true, cause)
		} else if !g.tested || now+wait > g.failed+g.delay {
			g.suspend(now, min(wait, longest), cause)
		}
	})
}

// Lift undoes a hold or closes the circuit, and causes no [Change].
func (t *Target) Lift(scope Scope) {
	t.edit(scope, func(g *gate, _ time.Duration) { t.clear(g) })
}

func (t *Target) edit(scope Scope, change func(*gate, time.Duration)) {
	b, g := t.breaker, t.gates[scope]
	b.mu.Lock()
	defer b.unlock()
	now := b.now()
	g.expire(now)
	change(g, now)
	g.published = g.status()
	b.publish(g, now, false)
}

func (t *Target) clear(g *gate) {
	g.closure = closure{}
	if g.scope == Circuit {
		t.circuit.reset(&t.breaker.settings)
	}
}

// Drain refuses every new call until [Target.Reset]. Calls under way go on.
func (t *Target) Drain() { t.drained.Store(true) }

// Reset puts the target back in service, with no hold and a closed circuit.
func (t *Target) Reset() {
	b := t.breaker
	b.mu.Lock()
	defer b.unlock()
	t.drained.Store(false)
	for _, g := range t.gates {
		t.clear(g)
		b.publish(g, b.now(), false)
	}
}
