// Package classify says why a call failed and whether it ran.
package classify

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/backstop/backstop/internal/fault"
	"github.com/backstop/backstop/internal/redact"
)

const ruleNone = "none"

// A Rule is a user's rule.
type Rule struct {
	Name     string `yaml:"name"`
	Provider string `yaml:"provider"`
	Status   int    `yaml:"status"`
	Code     string `yaml:"code"`
	Contains string `yaml:"contains"`
	Pattern  string `yaml:"pattern"`
	Class    Class  `yaml:"class"`
}

// A Reply is an HTTP reply that reports a failure.
type Reply struct {
	Provider      string
	Status        int
	Header        http.Header
	Body, Request []byte
}

// A Classifier classifies errors.
type Classifier struct{ secrets *redact.Redactor }

// NewClassifier returns a classifier.
func NewClassifier(_ []Rule, secrets ...string) (*Classifier, error) {
	return (*Classifier)(nil).WithSecrets(secrets...), nil
}

func (c *Classifier) redactor() *redact.Redactor {
	if c == nil {
		return nil
	}
	return c.secrets
}

// WithSecrets returns a classifier that also redacts these secrets.
func (c *Classifier) WithSecrets(secrets ...string) *Classifier {
	return &Classifier{c.redactor().With(secrets...)}
}

// Redact returns text without its secrets.
func (c *Classifier) Redact(text string) string { return c.redactor().Text(text) }

// Error classifies err.
func Error(err error) *Failure { return (*Classifier)(nil).Error(err) }

// Error classifies err.
func (c *Classifier) Error(err error) *Failure {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	o, d := origin{class: Unknown, cause: err, secrets: c.redactor()}, fault.Detail{}
	if s, ok := errors.AsType[*fault.SecurityStop](err); ok {
		o.class = SecurityStop
		return newFailure(o, OutcomeNotExecuted, fault.Detail{Reason: s.Reason, Asserted: true, Structured: true})
	}
	n, isNet := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		o.class = Cancelled
	case isNet && n.Timeout():
		o.class, d.Timeout, d.Kind = Transient, true, kindTimeout
	case isNet:
		o.class, d.Kind = Transient, kindTransport
	}
	return newFailure(o, OutcomeUnknown, d)
}

// New returns an adapter's typed error.
func New(class Class, outcome Outcome, cause error) *Failure {
	if class == SecurityStop {
		class = Denied
	}
	return newFailure(origin{class: class, cause: cause}, outcome, fault.Detail{Asserted: true, Structured: true})
}

// Failed asserts a definite failure.
func Failed(err error) error { return assert(err, OutcomeFailed, ExecutionFailed) }

// NotExecuted asserts that nothing ran.
func NotExecuted(err error) error { return assert(err, OutcomeNotExecuted, Unknown) }

func assert(err error, outcome Outcome, fallback Class) error {
	if err == nil {
		return nil
	}
	f := Error(err)
	if f.Stopped() {
		return f
	}
	o, d := *f.safe().origin, f.Detail()
	if o.class == Unknown {
		o.class = fallback
	}
	d.Asserted = true
	return newFailure(o, outcome, d)
}

// Reply classifies a reply.
func (c *Classifier) Reply(r Reply) *Failure {
	o := origin{class: Unknown, text: string(r.Body), status: r.Status, secrets: c.redactor()}
	d, outcome := fault.Detail{Source: r.Provider, NoRetry: r.Header.Get("X-Should-Retry") == "false"}, OutcomeUnknown
	if n, err := strconv.Atoi(r.Header.Get("Retry-After")); err == nil {
		d.Wait, d.Structured = time.Duration(n)*time.Second, true
	}
	switch s := r.Status; {
	case s == 402 || strings.Contains(o.text, "insufficient_quota"):
		o.class, outcome, d.Structured = QuotaExhausted, OutcomeNotExecuted, true
	case s == 401 || s == 403:
		o.class, outcome, d.Structured = AuthFailure, OutcomeNotExecuted, s == 401
	case s == 404:
		o.class, outcome = ModelUnavailable, OutcomeNotExecuted
	case s == 429:
		o.class, outcome, d.RateLimit, d.Kind = Transient, OutcomeNotExecuted, true, kindRateLimited
	case s == 408 || s >= 500:
		o.class = Transient
	case strings.Contains(o.text, "context"):
		o.class, outcome = ContextOverflow, OutcomeFailed
	case s >= 400 && s != 409:
		o.class, outcome = InvalidRequest, OutcomeFailed
	}
	return newFailure(o, outcome, d)
}
