package main

import (
	"time"

	"github.com/backstop/backstop/provider/providertest"
)

const (
	latency        = 50 * time.Millisecond // of a healthy answer
	attemptTimeout = 2 * time.Second       // given to every client that has such a setting
	callerDeadline = 10 * time.Second
	words          = 8
)

// A scenario is a fault. Its functions choose a provider's reply while the
// fault lasts, from a number in [0, 1) and the time since the fault began.
type scenario struct {
	name            string
	primary, backup func(draw float64, since time.Duration) providertest.Step
	lone            bool // there is no backup
	stream          bool
	effect          bool // each request that a provider reads runs a hosted tool
}

var healthy = providertest.Words(words).Delay(latency)

func always(s providertest.Step) func(float64, time.Duration) providertest.Step {
	return func(float64, time.Duration) providertest.Step { return s }
}

// sometimes gives each step the same share of the replies, and the rest are healthy.
func sometimes(share float64, steps ...providertest.Step) func(float64, time.Duration) providertest.Step {
	return func(draw float64, _ time.Duration) providertest.Step {
		if i := int(draw / share); i < len(steps) {
			return steps[i]
		}
		return healthy
	}
}

var scenarios = []scenario{
	{name: "outage", primary: always(providertest.Overloaded())},
	{name: "brown-out", primary: sometimes(0.2, providertest.Overloaded(), healthy.Delay(5*time.Second))},
	{name: "rate limit", primary: func(_ float64, since time.Duration) providertest.Step {
		const window = 5 * time.Second
		return providertest.RateLimit((window - since%window + time.Second - 1).Truncate(time.Second))
	}},
	{name: "spent quota", primary: always(providertest.QuotaExhausted())},
	{name: "hung primary", primary: always(providertest.Hang())},
	{name: "broken streams", stream: true, primary: sometimes(0.1,
		healthy.ErrorAfter(0, providertest.Overloaded()), healthy.CutAfter(0), healthy.StallAfter(0), healthy.CutAfter(words/2))},
	{name: "both down", primary: always(providertest.Overloaded()), backup: always(providertest.Overloaded())},
	{name: "lone at 50%", lone: true, primary: sometimes(0.5, providertest.ServerError())},
	{name: "dropped effects", effect: true, primary: sometimes(0.2, providertest.Drop())},
}
