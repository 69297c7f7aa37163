package provider

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/internal/fault"
	"github.com/backstop/backstop/internal/loop"
	"github.com/backstop/backstop/resilience"
)

// refused reads and classifies a reply with an error status.
func (x *exchange) refused() *classify.Failure {
	x.clock.limit(errorBodyTimeout, "the rest of the error")
	// The status stands even if its explanation is cut short.
	data, whole, _ := readUpTo(nil, x.resp.Body, x.resp.ContentLength, maxErrorBody)
	x.clipped = !whole
	if x.call.plan.Kind == loop.LLM {
		return x.said(data, true)
	}

	x.errorBody = data
	status := x.resp.StatusCode
	f := x.call.classifier(x.lane.upstream, nil).Reply(classify.Reply{Status: status, Header: x.resp.Header})
	if class := f.Class(); class == classify.Transient || class == classify.Unknown && status >= 500 || f.Detail().Spent {
		return f
	}
	// What a 401 or a 404 means is the business of a service that we do not know.
	return classify.New(classify.InvalidRequest, f.Outcome(), fmt.Errorf("the server answered %d %s", status, http.StatusText(status)))
}

// said classifies a provider's error: a reply's body, or a frame's data.
// Without the request at hand, no wording can be cleared of being an echo of it.
func (x *exchange) said(data []byte, haveRequest bool) *classify.Failure {
	c := x.call
	x.errorBody, x.clipped = data[:min(len(data), maxErrorBody)], x.clipped || len(data) > maxErrorBody
	reply := classify.Reply{Provider: x.lane.upstream.name, Status: x.resp.StatusCode, Header: x.resp.Header, Body: x.errorBody}
	if haveRequest {
		reply.Request = c.body.bytes()
	}
	f := c.classifier(x.lane.upstream, x.key).Reply(reply)
	d, class, outcome := f.Detail(), f.Class(), f.Outcome()

	// Hosted tools can meet a limit between two of their steps.
	if c.facts.Hosted && c.plan.Safety != resilience.Idempotent && !d.Spent &&
		(reply.Status == http.StatusTooManyRequests || class == classify.ContextOverflow) {
		outcome = classify.OutcomeUnknown
	}
	// A missing file, or a key without the scope for it, says nothing of the models.
	holds := class == classify.AuthFailure || class == classify.ModelUnavailable || class == classify.QuotaExhausted
	if holds && !c.endpoint.Inference || (holds || d.RateLimit) && !haveRequest && !d.Structured {
		d.Echoed = true
	}
	if class == classify.AuthFailure && x.key != nil {
		c.refused.Store(x.key)
	}
	return f.With(d, outcome, nil)
}

func noRetry(f *classify.Failure) *classify.Failure {
	d := f.Detail()
	d.NoRetry = true
	return f.With(d, f.Outcome(), nil)
}

// unattempted returns the failure of a call that the loop never saw.
func (c *call) unattempted(class classify.Class, outcome classify.Outcome, text string, d fault.Detail) *classify.Failure {
	d.Source, d.ID, d.Spent = "backstop", loop.CorrelationID(c.req.Context()), true
	return classify.New(class, outcome, errors.New(text)).With(d, outcome, nil)
}
