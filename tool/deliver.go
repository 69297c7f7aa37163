package tool

import (
	"context"
	"errors"
)

// seen notes that a result which this box was delivering has left its hands.
func (b *Box) seen(r Record) {
	if r.Unseen && r.Owner == b.store.Owner() {
		b.store.Seen(r.ID, r.Version)
	}
}

// Delivered says whether the success with this id reached the model. If not,
// it goes to the next match instead of a second run. A success may be taken
// back so at any time, as when a client's cancellation crosses the reply.
// For any other record, or none, Delivered does nothing.
func (b *Box) Delivered(ctx context.Context, id ID, reached bool) error {
	if id == 0 {
		return nil
	}
	ctx, cancel := writing(ctx)
	defer cancel()
	for {
		r, err := optional(b.store.Get(ctx, id))
		if err != nil || r.State != Succeeded {
			return err
		}
		if reached {
			b.seen(r)
			return nil
		}
		owed := r
		owed.Unseen, owed.Owner = true, ""
		if _, err = b.change(ctx, r, owed); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
