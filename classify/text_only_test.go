package classify_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/backstop/backstop/classify"
)

func TestTextWithoutAStatus(t *testing.T) {
	for text, want := range map[string]classify.Class{
		"KeyError: 'max_tokens'":                             classify.Unknown,
		"APIConnectionError: 'NoneType' is not iterable":     classify.Unknown,
		"TypeError: cannot read properties of 'content'":     classify.Unknown,
		"the TLS session ended":                              classify.Transient,
		"connection 7 was not found":                         classify.Unknown,
		"order 7 is already cancelled":                       classify.Unknown,
		"syntax error: invalid token":                        classify.Unknown,
		"handleAbortError: it broke":                         classify.Unknown,
		"CancellationException":                              classify.Cancelled,
		"deadline exceeded or context cancellation":          classify.Transient,
		"the stop reason refusal ended the turn":             classify.ContentBlocked,
		"litellm.APIConnectionError: something we never saw": classify.Transient,
	} {
		if f := classify.Error(errors.New(text)); f.Class() != want {
			t.Errorf("%q: %s by rule %s, want %s", text, f.Class(), f.Rule(), want)
		}
	}
}

func TestCauseOutranksItsWrapper(t *testing.T) {
	for _, wrapper := range []string{
		"litellm.APIConnectionError: %s",
		"litellm.InternalServerError: %s",
		"stream disconnected before completion: %s",
		"exceeded retry limit: %s",
		"Credentials validation failed: %s",
	} {
		for cause, want := range map[string]classify.Class{
			"status 413":            classify.ContextOverflow,
			"the role must be user": classify.InvalidRequest,
			"connection refused":    classify.Transient,
		} {
			if f := classify.Error(fmt.Errorf(wrapper, cause)); f.Class() != want {
				t.Errorf("%q around %q: %s by rule %s, want %s", wrapper, cause, f.Class(), f.Rule(), want)
			}
		}
	}
}
