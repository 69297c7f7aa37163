package classify

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/backstop/backstop/internal/fault"
	"github.com/backstop/backstop/internal/redact"
)

// A Failure is a classified error. It is immutable and safe for concurrent
// use, and nothing it prints or marshals holds a secret. The zero value and a
// nil pointer are failures of unknown class and outcome.
//
// [errors.Is] and [errors.As] reach its cause, which is not redacted.
type Failure struct {
	origin   *origin
	outcome  Outcome
	detail   fault.Detail
	attempts []Attempt
	nonce    uint64 // the id, where detail has none
}

// An origin is what the copies of a failure share.
type origin struct {
	class            Class // as named on the wire, so possibly not one we know
	cause            error
	text             string // the cause's words, not yet redacted; "" to ask the cause
	secrets          *redact.Redactor
	status           int
	rule             string
	requested, limit int
}

var zeroFailure = Failure{origin: new(origin)}

// newFailure makes a failure and its origin in one allocation.
func newFailure(o origin, outcome Outcome, d fault.Detail) *Failure {
	both := &struct {
		Failure
		o origin
	}{Failure{outcome: outcome, detail: d, nonce: rand.Uint64()}, o}
	both.origin = &both.o
	if d.Kind == "" {
		t, _ := o.class.traits()
		both.detail.Kind = t.kind
	}
	return &both.Failure
}

// safe returns f, or its stand-in if f is nil or zero.
func (f *Failure) safe() *Failure {
	if f == nil || f.origin == nil {
		return &zeroFailure
	}
	return f
}

// Class returns why the call failed. It is always one of this version's classes.
func (f *Failure) Class() Class {
	if c := f.safe().origin.class; c.known() {
		return c
	}
	return Unknown
}

// Outcome returns whether the call ran.
func (f *Failure) Outcome() Outcome { return f.safe().outcome.Worst(OutcomeNotExecuted) }

// Unwrap returns the cause. A failure read from JSON has none.
func (f *Failure) Unwrap() error { return f.safe().origin.cause }

// Source returns the target or component that failed, or "unknown".
func (f *Failure) Source() string { return f.redact(cmp.Or(f.safe().detail.Source, "unknown")) }

// ID returns the correlation id: the trace id if the call had one.
func (f *Failure) ID() string {
	f = f.safe()
	if f.detail.ID != "" {
		return f.detail.ID
	}
	return fmt.Sprintf("%016x", f.nonce)
}

// Message returns fixed text fit for an end user. Unlike [Failure.Error] it
// holds nothing that a provider or a caller wrote.
func (f *Failure) Message() string {
	t, _ := f.Class().traits()
	switch {
	case f.Class() == SecurityStop:
	case f.Stopped():
		return stopMessage
	case f.inDoubt():
		return t.message + " Part of it may have taken effect."
	}
	return t.message
}

const stopMessage = "The operation may have taken effect, so it was not repeated. Check its result before trying again."

// inDoubt reports an unknown outcome on a class that sounds like a definite no.
func (f *Failure) inDoubt() bool {
	return f.Outcome() == OutcomeUnknown && (f.Class() == ExecutionFailed || f.Class() == Cancelled)
}

// WhoMayRetry returns who may make the call again.
func (f *Failure) WhoMayRetry() Retrier {
	if f.Stopped() {
		return RetryNobody
	}
	t, _ := f.Class().traits()
	if t.who == RetryAutomatic && f.Outcome() == OutcomeUnknown && !f.safe().detail.Spent {
		// It may have run, and no loop that knew its safety has let it be repeated.
		return RetryUser
	}
	return t.who
}

// Lane returns how an application should treat the failure.
func (f *Failure) Lane() Lane {
	switch {
	case f.Class() == SecurityStop:
		return LaneSecurityStop
	case f.Class().RetryHelps() && !f.Stopped():
		return LaneRetriable
	}
	return LaneExplainable
}

// RetryAfter returns how long to wait before coming back, or 0 if nobody said.
func (f *Failure) RetryAfter() time.Duration { return f.safe().detail.Wait }

// Status returns the HTTP status of the reply behind the failure, or 0.
func (f *Failure) Status() int { return f.safe().origin.status }

// Rule returns the name of the rule that chose the class.
func (f *Failure) Rule() string { return cmp.Or(f.safe().origin.rule, ruleNone) }

// Reason returns a stable code for how the call ended, or "".
func (f *Failure) Reason() string { return f.redact(f.safe().detail.Reason) }

// Stopped reports whether the call failed closed: it may have taken effect,
// and nothing may replay it.
func (f *Failure) Stopped() bool { return f.safe().detail.Stopped }

// Attempts returns every attempt and every skipped target, in order.
func (f *Failure) Attempts() []Attempt {
	attempts := slices.Clone(f.safe().attempts)
	for i := range attempts {
		attempts[i].Target = f.redact(attempts[i].Target)
		attempts[i].Reason = f.redact(attempts[i].Reason)
	}
	return attempts
}

// Tokens returns the size of an overflowing request and the limit that it
// passed. Either is 0 if the provider did not say.
func (f *Failure) Tokens() (requested, limit int) {
	o := f.safe().origin
	return o.requested, o.limit
}

// Detail is for backstop's own packages. Its ID is empty unless one was set.
func (f *Failure) Detail() fault.Detail { return f.safe().detail }

// With is for backstop's own packages. It returns a copy of f with this detail,
// outcome and attempts, and keeps the slice. If d has no ID the copy gets a new one.
func (f *Failure) With(d fault.Detail, o Outcome, attempts []Attempt) *Failure {
	return &Failure{origin: f.safe().origin, outcome: o, detail: d, attempts: attempts, nonce: rand.Uint64()}
}

func (f *Failure) redact(text string) string { return f.safe().origin.secrets.Text(text) }
