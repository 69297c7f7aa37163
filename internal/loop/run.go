package loop

import (
	"context"
	"errors"
	"fmt"

	"github.com/backstop/backstop/classify"
)

// Run makes a call. It returns the result, how many attempts were made, and
// the failure if no attempt succeeded.
func Run[In, Out any](ctx context.Context, plan *Plan, steps *Steps[In, Out], in In) (Out, int, *classify.Failure) {
	var c call
	c.begin(ctx, plan, steps.Handover != nil)
	defer c.unwind()

	var kept Out // what came with the failure that the call will report
	input, preparedFor := in, -1
	for a := c.admit(); a != nil; a = c.admit() {
		if a.Index != preparedFor {
			input, preparedFor = in, a.Index
			if c.enclosed != noEffect {
				var err error
				if input, err = steps.Handover(c.ctx, a.Index, in, c.effects); err != nil {
					c.refuseHandover(a, err)
					break
				}
			}
		}
		if !c.start(a) {
			break
		}

		var r result[Out]
		if c.needsWatch(a) {
			r = watch(&c, a, steps, input)
		} else {
			r.attempt = a
			r.out, r.err = steps.Do(a, input)
		}

		f, ok := c.conclude(r.attempt, r.err)
		if ok {
			if c.pending.Listed() && plan.Kind == Function {
				c.effect.Arguments, c.effect.Result = encode(input), encode(r.out)
			}
			c.succeed(r.attempt)
			return r.out, c.attempts, nil
		}
		if c.adopt(r.attempt, f) {
			kept = r.out
		}
		if steps.Repair != nil && c.mayRepair(r.attempt, f) {
			if repaired, ok := steps.Repair(c.ctx, r.attempt.Index, input, f); ok {
				input, preparedFor = repaired, r.attempt.Index
				c.repair(r.attempt, f)
				continue
			}
		}
		if !c.advance(r.attempt, f) {
			break
		}
	}
	if c.pending.Listed() && plan.Kind == Function {
		c.effect.Arguments = encode(input)
	}
	f := c.fail()
	if !c.attempted {
		kept = *new(Out)
	}
	return kept, c.attempts, f
}

// Func returns Run as a plain function.
func Func[In, Out any](plan *Plan, steps *Steps[In, Out]) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (Out, error) {
		out, _, f := Run(ctx, plan, steps, in)
		if f != nil {
			return out, f
		}
		return out, nil
	}
}

// Finish ends a kept attempt, and its call, with the error that broke its body
// or with nil. It returns the call's failure. Call it once, after Run.
func (a *Attempt) Finish(err error) *classify.Failure {
	c := a.rest
	a.kept = false
	f, ok := c.conclude(a, err)
	if ok {
		c.succeed(a)
		return nil
	}
	// Part of the answer has gone out, so no other attempt can complete it.
	c.cause, c.attempted, c.source = f, true, a.target
	v := verdict{decision: classify.GiveUp, reason: reasonPartial}
	if f.Stopped() || c.plan.Safety != Idempotent {
		v.decision = classify.FailClosed
	}
	c.blame(a, f)
	c.record(a, f, v)
	c.ending = v
	return c.fail()
}

// A result is how one attempt ended.
type result[Out any] struct {
	attempt *Attempt
	out     Out
	err     error
}

// cancellation returns the failure of a call whose context has ended, after
// last if an attempt had failed.
func cancellation(ctx context.Context, last *classify.Failure) *classify.Failure {
	err := ctx.Err()
	if cause := context.Cause(ctx); !errors.Is(cause, err) {
		if stop, ok := errors.AsType[*classify.Failure](cause); ok && stop.Class() == classify.SecurityStop {
			return stop
		}
		err = fmt.Errorf("%w: %w", err, cause)
	}
	if last == nil {
		return classify.New(classify.Cancelled, classify.OutcomeNotExecuted, err)
	}
	if last.Class() == classify.SecurityStop || last.Class() == classify.Cancelled && errors.Is(last, ctx.Err()) {
		return last
	}
	if errors.Is(last, ctx.Err()) {
		err = last
	} else {
		err = fmt.Errorf("%w, after: %w", err, last)
	}
	f := classify.New(classify.Cancelled, last.Outcome(), err)
	d := f.Detail()
	d.Stopped, d.Reason = last.Stopped(), last.Reason()
	return f.With(d, last.Outcome(), nil)
}
