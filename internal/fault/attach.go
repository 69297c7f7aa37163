package fault

import "context"

type attachedKey struct{}

// Attach returns a context that carries err. The transport gives it to the
// request of a failed response, which is how a failure survives an SDK that
// builds its own error from that response.
func Attach(ctx context.Context, err error) context.Context {
	return context.WithValue(ctx, attachedKey{}, err)
}

// Attached returns the error that Attach put in ctx, or nil.
func Attached(ctx context.Context) error {
	err, _ := ctx.Value(attachedKey{}).(error)
	return err
}
