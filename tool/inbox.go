package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrState says that a call is not in a state that allows what was asked.
var ErrState = errors.New("the call is in another state")

// List returns a page of records, with their secrets masked.
func (b *Box) List(ctx context.Context, q Query) ([]Record, error) {
	if q.After == 0 {
		if err := b.sweep(ctx); err != nil {
			return nil, err
		}
	}
	page, err := b.store.List(ctx, q)
	for i := range page {
		page[i] = b.show(page[i])
	}
	return page, err
}

// sweep refreshes every record that may be stale, so that a listing by state is true.
func (b *Box) sweep(ctx context.Context) error {
	b.backlog.flush(ctx)
	q := Query{States: []State{PendingApproval, Approved, Running}}
	asked := map[string]bool{} // owners who are not known to be dead
	for {
		page, err := b.store.List(ctx, q)
		if err != nil {
			return err
		}
		for _, r := range page {
			if q.After = r.ID; asked[r.Owner] {
				continue
			}
			switch r, err := b.refresh(ctx, r); {
			case r.State == Running:
				asked[r.Owner] = true
			case err != nil && !errors.Is(err, ErrConflict):
				// A full disk must not hide the records too.
				b.warn(ctx, "a stale record could not be brought up to date", r.Tool, err)
				return nil
			}
		}
		if len(page) < q.PageSize() {
			return nil
		}
	}
}

// Get returns one record, with its secrets masked.
func (b *Box) Get(ctx context.Context, id ID) (Record, error) {
	return b.edit(ctx, id, func(r Record) (Record, error) { return r, nil })
}

// Approve lets a pending call run once, with exactly the arguments shown. By
// names the person. Approving again changes nothing; a call that was denied or
// has expired gives [ErrState].
func (b *Box) Approve(ctx context.Context, id ID, by string) (Record, error) {
	return b.decide(ctx, id, Approved, by)
}

// Deny refuses a pending call. Denying again changes nothing; a call that was
// approved or has expired gives [ErrState].
func (b *Box) Deny(ctx context.Context, id ID, by string) (Record, error) {
	return b.decide(ctx, id, Denied, by)
}

func (b *Box) decide(ctx context.Context, id ID, as State, by string) (Record, error) {
	return b.edit(ctx, id, func(r Record) (Record, error) {
		switch {
		case r.State == PendingApproval:
			// The asker's time limit applies, whatever this box's own.
			r.Expires = time.Now().UTC().Add(r.Expires.Sub(r.Created))
			r.State, r.DecidedBy, r.Unseen = as, b.person(by), as == Denied
		case r.State == Expired, r.State != as && (as == Denied || r.State == Denied || r.DecidedBy == ""):
			return r, fmt.Errorf("%w: it is %s, so it cannot be %s", ErrState, r.State, as)
		}
		return r, nil
	})
}

// Resolve records what a person found out about a call whose outcome is
// unknown: that it is [NotExecuted], [Succeeded] or [Failed]. A success goes to
// the next match; after either of the others the call may run again. Resolving
// the same way again changes nothing; any other state gives [ErrState].
func (b *Box) Resolve(ctx context.Context, id ID, as State, by string) (Record, error) {
	if !slices.Contains([]State{NotExecuted, Succeeded, Failed}, as) {
		return Record{}, fmt.Errorf("a call is resolved as not_executed, succeeded or failed, not as %.40q", as)
	}
	return b.edit(ctx, id, func(r Record) (Record, error) {
		switch {
		case r.State == as:
			return r, nil
		case r.State != Unknown:
			return r, fmt.Errorf("%w: it is %s, and only an unknown one can be resolved", ErrState, r.State)
		case as == Succeeded:
			r = b.succeeded(r, nil)
		case as == Failed:
			r = r.resolved(Failed, "a person found that the call failed")
		default:
			r.State, r.Owner = NotExecuted, ""
		}
		r.ResolvedBy = b.person(by)
		return r, nil
	})
}

func (b *Box) person(by string) string { return cmp.Or(b.clean(by), "unnamed") }

// edit applies fn to a fresh record in one atomic step, if it changes the state.
func (b *Box) edit(ctx context.Context, id ID, fn func(Record) (Record, error)) (Record, error) {
	for {
		r, err := b.store.Get(ctx, id)
		if err == nil {
			r, err = b.refresh(ctx, r)
		}
		var next Record
		if err == nil {
			next, err = fn(r)
		}
		if err == nil && next.State != r.State {
			next, err = b.change(ctx, r, next)
		}
		switch {
		case err == nil:
			return b.show(next), nil
		case !errors.Is(err, ErrConflict):
			return Record{}, fmt.Errorf("call %v: %w", id, err)
		}
	}
}

// show returns r as it may leave the box. The key goes, since a weak secret in
// the arguments could be guessed from it.
func (b *Box) show(r Record) Record {
	r.Key, r.Owner, r.Backups = "", "", slices.Clone(r.Backups)
	r.Arguments, r.Result = b.mask(r.Arguments), b.mask(r.Result)
	for _, text := range []*string{&r.Scope, &r.CallID, &r.LaterCallID, &r.Error, &r.Hint} {
		*text = b.secrets.Text(*text)
	}
	return r
}
