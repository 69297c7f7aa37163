package breaker

import (
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/backstop/backstop/classify"
)

// A circuit is the health of one model at one provider.
//
// gobreaker keeps the streak and moves between closed, open and half-open. It
// is told results but does not admit calls: its probe slot never expires, and
// its one timeout cannot differ for the last target, so the gate does that.
type circuit struct {
	gate
	machine *gobreaker.CircuitBreaker[struct{}]
	need    Need // of the failure being reported

	streak    atomic.Int64 // failures in a row, which goes on while open
	stalled   atomic.Bool  // a call was abandoned and none has succeeded since
	succeeded atomic.Int64 // the clock at the last success, plus one; zero for never

	successes, failures tally
}

func newCircuit(b *Breaker, model string) *circuit {
	c := &circuit{gate: gate{scope: Circuit, model: model}}
	c.successes.width = max(b.settings.Window/buckets, 1)
	c.failures.width = c.successes.width
	c.reset(b)
	return c
}

func (c *circuit) reset(b *Breaker) {
	c.machine = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     time.Nanosecond,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return c.trips(&b.settings, int(counts.ConsecutiveFailures), b.now()) },
	})
	c.streak.Store(0)
	c.stalled.Store(false)
	c.forget()
}

// forget closes the gate, and keeps old failures from tripping it again.
func (c *circuit) forget() {
	c.closure = closure{}
	c.successes.clear()
	c.failures.clear()
}

func (c *circuit) trips(s *Settings, streak int, now time.Duration) bool {
	if c.need != Spare {
		return streak >= s.LastFailures
	}
	failures := c.failures.sum(now)
	calls := failures + c.successes.sum(now)
	return streak >= s.Failures || calls >= s.MinCalls && float64(failures) >= s.FailureRate*float64(calls)
}

// waived reports whether the circuit opened on evidence too weak to refuse a
// caller who has nowhere else to go.
func (c *circuit) waived(need Need, s *Settings) bool {
	return need != Spare && c.streak.Load() < int64(s.LastFailures)
}

// tell reports a result to the machine and returns whether it is now closed.
func (c *circuit) tell(result error) bool {
	_, _ = c.machine.Execute(func() (struct{}, error) { return struct{}{}, result })
	return c.machine.State() == gobreaker.StateClosed
}

// succeed records a success. Only a trial closes an open circuit: any other
// call began before it opened.
func (c *circuit) succeed(trial bool) {
	c.streak.Store(0)
	c.stalled.Store(false)
	switch {
	case !c.tested:
		c.strikes = 0
		c.tell(nil)
	case trial && c.tell(nil):
		c.forget()
	}
}

// fail records a failure and reports whether it opened the circuit, or kept it open.
func (c *circuit) fail(s *Settings, now time.Duration, need Need, trial bool, cause *classify.Failure) bool {
	c.streak.Add(1)
	c.failures.add(now)
	c.need, c.strikes = need, 1
	if c.tested && !trial || c.tell(cause) && !c.tested {
		return false
	}
	c.suspend(now, s.ProbeAfter, cause)
	return true
}

const buckets = 10

// A tally counts events in a sliding window, without a lock. Each bucket holds
// its period's number in the high half and a count in the low half.
type tally struct {
	width   time.Duration
	buckets [buckets]atomic.Uint64
}

func (t *tally) add(now time.Duration) {
	period := uint32(now / t.width)
	bucket := &t.buckets[period%buckets]
	if old := bucket.Load(); uint32(old>>32) == period || !bucket.CompareAndSwap(old, uint64(period)<<32|1) {
		bucket.Add(1)
	}
}

func (t *tally) sum(now time.Duration) (n int) {
	for i := range t.buckets {
		if b := t.buckets[i].Load(); uint32(now/t.width)-uint32(b>>32) < buckets {
			n += int(uint32(b))
		}
	}
	return n
}

func (t *tally) clear() {
	for i := range t.buckets {
		t.buckets[i].Store(0)
	}
}
