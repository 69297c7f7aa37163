package tool

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/backstop/backstop/classify"
)

const reconcileTimeout = 30 * time.Second

// reconcile asks what became of r: the tool that served it, or each one that
// may have if served is empty. While the call is still busy somewhere, only
// its success can be believed.
func (v *invocation[In, Out]) reconcile(ctx context.Context, r Record, served string, busy bool) (all Finding[Out]) {
	var verdicts []Verdict
	for i, t := range v.tools {
		name := v.targets[i].name
		if served != "" && served != name {
			continue
		}
		var found Finding[Out]
		if t.Reconcile != nil && ctx.Err() == nil {
			var err error
			found, err = within(ctx, reconcileTimeout, func(ctx context.Context) (Finding[Out], error) {
				return t.Reconcile(&running{Context: ctx, key: r.IdempotencyKey}, v.in, v.box.show(r))
			})
			if err != nil {
				v.box.warn(ctx, "the system of record gave no answer", name, errors.New(v.hide(err.Error())))
				found = Finding[Out]{}
			}
		}
		if found.Verdict == ConfirmedSuccess {
			return found
		}
		if verdicts = append(verdicts, found.Verdict.known()); found.Hint != "" {
			all.Hint = found.Hint
		}
	}
	// These are candidates for one call, so one's failure does not clear another.
	if !busy && !slices.Contains(verdicts, CannotTell) {
		all.Verdict = Overall(verdicts...)
	}
	return all
}

// reconcileMatch tries to settle an earlier call, and reports whether its record has changed.
func (v *invocation[In, Out]) reconcileMatch(ctx context.Context, r Record) bool {
	ask := func() Finding[Out] {
		busy, err := v.box.owned(ctx, r)
		return v.reconcile(ctx, r, r.ServedBy, busy || err != nil)
	}
	found := ask()
	if found.Verdict != CannotTell && found.Verdict != ConfirmedSuccess && v.box.outwait(ctx, r) {
		found = ask()
	}
	next := v.apply(r, found)
	if next.State == Unknown && next.Hint == r.Hint {
		return false
	}
	if _, err := v.box.change(ctx, r, next); err != nil && !errors.Is(err, ErrConflict) {
		v.box.warn(ctx, "a verdict could not be recorded", r.Tool, err)
	}
	return true
}

// apply returns an unknown record as a finding leaves it.
func (v *invocation[In, Out]) apply(r Record, found Finding[Out]) Record {
	if found.Hint != "" {
		r.Hint = v.box.clean(v.hide(found.Hint))
	}
	switch found.Verdict {
	case CannotTell:
		return r
	case ConfirmedSuccess:
		r = v.box.succeeded(r, encode(found.Result))
	case GenuineFailure:
		r = r.resolved(Failed, "its system of record confirms that the call failed")
	case ConfirmedCancellation:
		r = r.resolved(Cancelled, "its system of record confirms that the call was cancelled")
		r.Kind = Interrupted
	case ProvedNotRun:
		r.State, r.Owner = NotExecuted, ""
	}
	r.ResolvedBy = "reconcile"
	return r
}

// resolved returns an unknown record as one that is now known to have failed.
func (r Record) resolved(s State, text string) Record {
	r.State, r.Owner, r.Result = s, "", nil
	r.Class, r.Kind, r.Error = classify.ExecutionFailed, ExecutionFailed, text
	return r
}
