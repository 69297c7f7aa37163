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
	secrets  *redact.Redactor
	nonce    uint64 // the id, where detail has none
}

// An origin is what the copies of a failure share.
type origin struct {
	class            Class // as named on the wire, so possibly not one we know
	cause            error
	text             string // a reply's body or a stored cause, not yet redacted; "" to ask the cause
	status           int
	rule             string
	vague            bool // the class rests on everyday words
	requested, limit int
}

const unknownSource = "unknown"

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
func (f *Failure) Source() string { return f.redact(cmp.Or(f.safe().detail.Source, unknownSource)) }

// ID returns the correlation id: the trace id if the call had one.
func (f *Failure) ID() string {
	f = f.safe()
	if f.detail.ID != "" {
		return f.detail.ID
	}
	return fmt.Sprintf("%016x", f.nonce)
}

// Is reports whether target is f, or the failure that f is a copy of, so that
// one made by [New] can serve as a sentinel.
func (f *Failure) Is(target error) bool {
	t, ok := target.(*Failure)
	return ok && t.safe().origin == f.safe().origin
}

const (
	stopMessage  = "The operation may have taken effect, so it was not repeated. Check whether it did."
	doubtMessage = " It may have taken effect."
)

// Message returns fixed text fit for an end user. Unlike [Failure.Error] it
// holds nothing that a provider or a caller wrote.
func (f *Failure) Message() string {
	t, _ := f.Class().traits()
	switch {
	case f.Stopped() && f.Class() != SecurityStop:
		return stopMessage
	case t.midway && f.inDoubt():
		return t.message + doubtMessage
	}
	return t.message
}

// inDoubt reports that the call may have run, and that no attempt loop, which
// would have stopped an unsafe one, has seen it.
func (f *Failure) inDoubt() bool { return f.Outcome() == OutcomeUnknown && !f.safe().detail.Spent }

// WhoMayRetry returns who may make the call again. It is [RetryAutomatic] only
// if the call is proved not to have acted, or is known to be safe to repeat.
func (f *Failure) WhoMayRetry() Retrier {
	t, _ := f.Class().traits()
	switch {
	case f.Stopped():
		return RetryNobody
	case t.who == RetryAutomatic && f.inDoubt():
		return RetryUser
	}
	return t.who
}

// Lane returns how an application should treat the failure.
// A stopped call is never retriable.
func (f *Failure) Lane() Lane {
	t, _ := f.Class().traits()
	if t.lane == LaneRetriable && f.Stopped() {
		return LaneExplainable
	}
	return t.lane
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
	f = f.safe()
	return &Failure{origin: f.origin, outcome: o, detail: d, attempts: attempts, secrets: f.secrets, nonce: rand.Uint64()}
}

// Redact is for backstop's own packages. It returns text without the secrets that f knows.
func (f *Failure) Redact(text string) string { return f.redact(text) }

// clone returns a copy with the same id, which the caller may change before sharing it.
func (f *Failure) clone() *Failure {
	c := *f.safe()
	return &c
}

// around returns a copy of f whose cause is err, an error that holds f.
func (f *Failure) around(err error) *Failure {
	c := f.clone()
	if err != error(f) { //nolint:errorlint // a wrapper adds words of its own, which must be kept
		o := *c.origin
		o.cause, o.text = err, ""
		c.origin = &o
	}
	return c
}

// final reports a stop of either kind, which nothing may undo.
func (f *Failure) final() bool { return f.Stopped() || f.Class() == SecurityStop }

func (f *Failure) redact(text string) string { return f.safe().secrets.Text(text) }
