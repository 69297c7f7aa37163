// Package fault holds the parts of a failure that backstop's packages share
// with one another and that other modules cannot name.
package fault

import "time"

// Detail is what the attempt loop reads from a failure and writes back to it.
type Detail struct {
	Source string        // the target or component that failed
	ID     string        // the correlation id
	Wait   time.Duration // when to come back; zero if nobody said
	Kind   string        // what was observed, such as "timeout"; a stop's failure_kind
	Reason string        // a stable reason code for how the call ended

	Stopped bool // the call failed closed, and nothing may replay it
	Spent   bool // a backstop has already retried it as far as it should
	NoRetry bool // the same target is ruled out: x-should-retry, a bad certificate

	Asserted   bool // the outcome was stated by the code that ran, not inferred
	Structured bool // the class rests on a code, a 401, a 402 or a stated wait, not on wording
	Echoed     bool // the class may steer this call but no other: an echo of the request, or a guess
	RateLimit  bool // transient because of a rate limit
	Timeout    bool // transient because time ran out
	PerModel   bool // a spent quota covers one model, not the whole key
}

// A SecurityStop is the one error that classifies as a security stop.
type SecurityStop struct{ Reason string }

func (s *SecurityStop) Error() string { return "security stop: " + s.Reason }
