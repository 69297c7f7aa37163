// Package breaker answers one question: is this target worth calling now?
//
// A [Breaker] is the health of one provider, and a [Target] is one key and
// model at it. Three things can shut a target. Its model's circuit opens on a
// streak or a high rate of failures. Its key is held when that is refused or
// spent. Its key and model together are held by a rate limit, a stated wait or
// a missing model. The class of each failure picks which, so that one caller's
// trouble does not bench a target for the others.
//
// Most programs use a breaker through package resilience. To use one directly,
// call [Target.Allow] before each call and [Lease.Done] after it.
//
// Everything here is safe for concurrent use, and starts no goroutine.
package breaker

import (
	"sync"
	"time"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/internal/intern"
)

// A Breaker is the health of one provider. It remembers a key or a model only
// while some [Target] that names it is in use.
type Breaker struct {
	settings Settings
	onChange func(Change)
	epoch    time.Time

	circuits intern.Table[string, circuit]
	keys     intern.Table[string, gate]
	targets  intern.Table[[2]string, Target]

	mu      sync.Mutex // guards every gate and circuit; healthy calls never take it
	changes []Change   // made under mu, delivered after it
}

// New returns a Breaker with every target closed. If onChange is not nil it
// receives each change, with no lock held, on the goroutine that caused it.
func New(s Settings, onChange func(Change)) (*Breaker, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	return &Breaker{settings: s.Effective(), onChange: onChange, epoch: time.Now()}, nil
}

// Target returns the target for a key and a model, either of which may be
// empty. The key appears in changes, so pass a fingerprint, never a secret.
func (b *Breaker) Target(key, model string) *Target {
	return b.targets.Get([2]string{key, model}, func() *Target {
		c := b.circuits.Get(model, func() *circuit { return newCircuit(b, model) })
		return &Target{breaker: b, circuit: c, gates: [...]*gate{
			Key:     b.keys.Get(key, func() *gate { return &gate{scope: Key, key: key} }),
			Model:   {scope: Model, key: key, model: model},
			Circuit: &c.gate,
		}}
	})
}

// now is the breaker's clock: one monotonic reading, half the cost of time.Now.
func (b *Breaker) now() time.Duration { return time.Since(b.epoch) }

// unlock releases mu and then delivers the changes made under it.
func (b *Breaker) unlock() {
	changes := b.changes
	b.changes = nil
	b.mu.Unlock()
	for _, c := range changes {
		b.onChange(c)
	}
}

// publish follows every edit of a gate. A gate that stays shut is reported
// only if extended is set.
func (b *Breaker) publish(g *gate, now time.Duration, extended bool) {
	g.watched.Store(g.shut() || g.strikes > 0)
	from, to := g.published, g.status()
	g.published = to
	if b.onChange != nil && (from != to || extended) {
		b.changes = append(b.changes, Change{Key: g.key, Model: g.model, From: from, State: g.state(Spare, now)})
	}
}

// A Scope is what a hold or an open circuit covers.
type Scope uint8

// The scopes.
const (
	Key     Scope = iota // one key, for every model
	Model                // one model, for one key
	Circuit              // one model, for every key
)

func (s Scope) String() string { return [...]string{"key", "model", "circuit"}[s] }

// A Status is a target's health in a word.
type Status uint8

// The statuses.
const (
	Closed   Status = iota // healthy: calls go through
	HalfOpen               // a probe has been let through
	Open                   // the circuit has tripped
	Held                   // a key or a model is set aside
	Drained                // an operator has taken it out of service
)

func (s Status) String() string {
	return [...]string{"closed", "half_open", "open", "held", "drained"}[s]
}

// A State is a target's health at one moment.
type State struct {
	Status Status
	Scope  Scope             // what is held or open
	Wait   time.Duration     // until a call may go; zero if one may now
	Stated bool              // the provider asked for the wait
	Cause  *classify.Failure // why it is held or open
}

// Ready reports whether a call would be let through.
func (s State) Ready() bool { return s.Wait == 0 && s.Status != Drained }

// A Change reports that a hold or a circuit has a new status or a later end.
// Key is empty for a circuit, and Model for a hold on a whole key.
type Change struct {
	Key, Model string
	From       Status
	State
}

// A Need says what choice a caller has. Refusing the only target left helps
// nobody, so that one opens later and is probed sooner.
type Need uint8

// The needs.
const (
	Spare   Need = iota // another target is ready
	Last                // no other target is
	Overdue             // as Last, and the caller has already waited its turn
)
