package tool

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/internal/redact"
)

// writeTimeout bounds a write, which its caller's leaving must not interrupt.
const writeTimeout = 10 * time.Second

func writing(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
}

func (b *Box) insert(ctx context.Context, r Record, after ID) (_ Record, err error) {
	ctx, cancel := writing(ctx)
	defer cancel()
	r.Version = 1
	if r.ID, err = b.store.Insert(ctx, r, after); err == nil {
		b.publish(ctx, Record{}, r)
	}
	return r, err
}

// change replaces old with next, unless another writer came first.
func (b *Box) change(ctx context.Context, old, next Record) (Record, error) {
	ctx, cancel := writing(ctx)
	defer cancel()
	next.Version, next.Updated = old.Version, time.Now().UTC()
	if err := b.store.Update(ctx, next); err != nil {
		return next, err
	}
	if next.Version++; next.State != old.State {
		b.publish(ctx, old, next)
	}
	return next, nil
}

// conclude records how a call ended, as its owner saw it. Others may have taken
// the owner for dead and settled the call; only a success overrules them.
func (b *Box) conclude(ctx context.Context, old, ended Record) (Record, error) {
	ctx, cancel := writing(ctx)
	defer cancel()
	for {
		r, err := b.change(ctx, old, ended)
		if !errors.Is(err, ErrConflict) {
			return r, err
		}
		if old, err = optional(b.store.Get(ctx, ended.ID)); err != nil {
			return ended, err
		}
		if old.ID == 0 || old.State == Succeeded || !old.State.Open() && ended.State != Succeeded {
			return ended, nil
		}
	}
}

// report is conclude for a call that has run, whose caller gets its result
// whatever the store does. Until the write lands the record says running, and
// so stops every match.
func (b *Box) report(ctx context.Context, old, ended Record) Record {
	r, err := b.conclude(ctx, old, ended)
	if err == nil {
		return r
	}
	b.warn(ctx, "a call's end could not be recorded yet", ended.Tool, err)
	b.backlog.add(func(ctx context.Context) error {
		r, err := b.conclude(ctx, old, ended)
		if err == nil {
			b.seen(r)
		}
		return err
	})
	return ended
}

// refresh applies what has happened to a record without anyone's writing it:
// its owner has died, or its approval has run out.
func (b *Box) refresh(ctx context.Context, r Record) (Record, error) {
	next := r
	switch r.State {
	case PendingApproval, Approved:
		if time.Now().Before(r.Expires) {
			return r, nil
		}
		next.State = Expired
	case Running:
		if alive, err := b.owned(ctx, r); alive || err != nil {
			return r, nil // in doubt it is still running, which stops every match
		}
		// The owner stays on the record, since one that only lost its connection may come back.
		next.State, next.Class, next.Kind, next.Error = Unknown, classify.Unknown, Interrupted, "the process that ran this call ended before it recorded the result"
		if r.Idempotent {
			next.State = Failed // a repeat is harmless, so nobody need resolve it
		}
	default:
		return r, nil
	}
	return b.change(ctx, r, next)
}

// owned reports whether a live process is running r or delivering its result.
func (b *Box) owned(ctx context.Context, r Record) (bool, error) {
	if r.Owner == "" || r.Owner == b.store.Owner() {
		return r.Owner != "", nil
	}
	return b.store.Alive(ctx, r.Owner)
}

// succeeded returns r as a success that nobody has seen or is delivering.
// The result is kept as it is, for replay, unless it holds a configured secret.
func (b *Box) succeeded(r Record, result json.RawMessage) Record {
	if b.secrets != nil && b.secrets.Holds(string(result)) {
		result = b.mask(result)
	}
	r.State, r.Result, r.Unseen, r.Owner = Succeeded, limited(result), true, ""
	r.Class, r.Kind, r.Error = "", "", ""
	return r
}

// failed returns r as f leaves it.
func (b *Box) failed(r Record, f *classify.Failure) Record {
	switch outcome := f.Outcome(); {
	case outcome == classify.OutcomeNotExecuted:
		r.State = NotExecuted
	case outcome == classify.OutcomeFailed, r.Idempotent && !f.Stopped():
		r.State = Failed
	default:
		r.State = Unknown
	}
	r.Owner, r.Class, r.Kind, r.Error = "", f.Class(), kindOf(f), b.words(f)
	return r
}

func limited(result json.RawMessage) json.RawMessage {
	if len(result) > maxSize {
		return nil
	}
	return result
}

// mask returns JSON without its secrets, known or recognized.
func (b *Box) mask(data json.RawMessage) json.RawMessage { return mask(b.secrets, data) }

func mask(secrets *redact.Redactor, data json.RawMessage) json.RawMessage {
	if data == nil {
		return nil
	}
	masked := json.RawMessage(secrets.Text(string(data)))
	if !json.Valid(masked) { // a bare number that was a secret
		return encode(string(masked))
	}
	return masked
}
