package provider

import (
	"cmp"
	"slices"
	"time"

	"github.com/backstop/backstop/internal/pins"
)

// responseTTL is how long OpenAI keeps a stored response.
const responseTTL = 30 * 24 * time.Hour

// maker returns the target that issued the stored response that the call
// names, or the zero Pin.
func (c *call) maker() pins.Pin {
	id := cmp.Or(c.endpoint.Stored, c.facts.Previous)
	if id == "" {
		return pins.Pin{}
	}
	if pin, ok := c.transport.responses.Get(pins.Name(id)); ok && c.table.providers[pin.Provider] != nil {
		return pin
	}
	return pins.Pin{}
}

// findSession names the call's conversation, and returns the target of the
// route that last served it, or the zero Pin.
func (c *call) findSession() pins.Pin {
	id, _ := c.req.Context().Value(sessionKey{}).(string)
	if id = cmp.Or(id, value(c.req.Header, c.table.affinity.Header), c.facts.CacheKey); id == "" {
		return pins.Pin{}
	}
	c.session = pins.Name(c.route.name, c.key, id)
	last, ok := c.transport.sessions.Get(c.session)
	if !ok || !slices.ContainsFunc(c.route.lanes, func(l lane) bool { return l.is(last) }) {
		return pins.Pin{}
	}
	return last
}

// is reports whether l has the provider and key of a pin. A key that the
// provider no longer has was replaced, and any of its present ones stands in.
func (l *lane) is(p pins.Pin) bool {
	return l.upstream.name == p.Provider && (l.key == nil || l.key.label == p.Key || l.upstream.credential(p.Key) == nil)
}

func (l *lane) pin() pins.Pin {
	return pins.Pin{Provider: l.upstream.name, Key: l.Key(), Model: l.Model()}
}

// prefer moves the lane that is most like p to the front.
func prefer(lanes []lane, p pins.Pin) {
	promote(lanes, func(l lane) bool { return l.skip == "" && l.is(p) })
	promote(lanes, func(l lane) bool { return l.skip == "" && l.is(p) && l.Model() == p.Model })
}

// confine skips every lane outside the account that made the call's stored
// state, which is the first lane's if maker is the zero Pin.
func (c *call) confine(maker pins.Pin) {
	if maker == (pins.Pin{}) {
		maker = c.lanes[slices.IndexFunc(c.lanes, func(l lane) bool { return l.skip == "" })].pin()
	}
	account := c.table.providers[maker.Provider].Account
	for i := range c.lanes {
		if l := &c.lanes[i]; l.skip == "" && !l.is(maker) && (account == "" || l.upstream.Account != account) {
			l.skip = skipPinned
		}
	}
	prefer(c.lanes, maker)
}
