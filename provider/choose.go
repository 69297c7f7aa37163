package provider

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/backstop/backstop/internal/pins"
	"github.com/backstop/backstop/internal/wire"
)

// Why a lane is skipped from the start.
const (
	skipDialect = "other_dialect"
	skipPinned  = "pinned_elsewhere"
)

// responseTTL is how long OpenAI keeps a stored response.
const responseTTL = 30 * 24 * time.Hour

// choose lists the lanes that may serve the call, in order.
func (c *call) choose() *refusal {
	if c.unaddressed {
		if r := c.checkUnaddressed(); r != nil {
			return r
		}
	}
	maker, known := c.maker()
	if r := c.table.routes[c.facts.Model]; r != nil && c.mayRoute() && r.speaks(c.endpoint.Dialect) {
		c.follow(r, maker, known)
		return nil
	}

	// Stored state is read where it was made, even if that was a backup.
	issuer := c.table.providers[maker.Provider]
	switch {
	case c.unaddressed:
		u, model, r := c.named(issuer)
		if r != nil {
			return r
		}
		c.spread(u, model, &Target{})
	case known && !c.signed && c.req.Response == nil && issuer.speaks(c.endpoint.Dialect) && (maker.Key == "" || issuer.credential(maker.Key) != nil):
		c.spread(issuer, c.facts.Model, &Target{})
	default:
		c.direct()
	}
	if c.facts.Pinned && len(c.lanes) > 1 {
		c.pin(maker, known)
	} else {
		rotate(c.lanes)
	}
	c.plan.Choices = choicesOf(c.lanes, c.oneChoice[:0])
	return nil
}

func (c *call) mayRoute() bool {
	return c.endpoint.Inference && !c.signed && c.req.Response == nil && c.body.rest == nil
}

func (u *upstream) speaks(d wire.Dialect) bool { return u.doors[d].url != nil }

func (r *route) speaks(d wire.Dialect) bool {
	return slices.ContainsFunc(r.lanes, func(l lane) bool { return l.upstream.speaks(d) })
}

// maker returns the target that issued the stored response that the call names.
func (c *call) maker() (pins.Pin, bool) {
	id := cmp.Or(c.endpoint.Stored, c.facts.Previous)
	if id == "" {
		return pins.Pin{}, false
	}
	pin, ok := c.transport.responses.Get(pins.Name(id))
	return pin, ok && c.table.providers[pin.Provider] != nil
}

// target returns the health of a key and model at u.
func (c *call) target(u *upstream, k *credential, print fingerprint, model string) *target {
	id := u.targetID(print, model)
	if t := c.table.routed[id]; t != nil {
		return t
	}
	return c.transport.recent.get(id, func() *target {
		t := u.newTarget(id, k, model)
		t.host = cmp.Or(t.host, c.req.URL.Hostname())
		return t
	})
}

// direct sends the call where it was addressed. A key of the caller's own is
// never swapped for a configured one: a tenant must not spend the operator's credit.
func (c *call) direct() {
	u, print := c.table.at(c.origin, &c.endpoint), fingerprintOf(c.key)
	if u == nil || c.strayed {
		u = c.table.other(c.origin)
	}
	configured := slices.ContainsFunc(u.credentials, func(k *credential) bool { return k.print == print })
	if len(u.credentials) > 0 && !c.signed && (c.key == "" || configured && !c.facts.Pinned) {
		c.spread(u, c.facts.Model, nil)
		return
	}
	c.lanes = append(c.oneLane[:0], lane{target: c.target(u, nil, print, c.facts.Model), upstream: u, model: c.facts.Model})
}

// spread gives the call a lane for each of u's keys.
func (c *call) spread(u *upstream, model string, step *Target) {
	var quoted []byte
	if step != nil && model != "" {
		quoted, _ = json.Marshal(model)
	}
	c.lanes = c.oneLane[:0]
	for _, k := range u.keysOrNone() {
		c.lanes = append(c.lanes, lane{target: c.target(u, k, k.fingerprint(), model), upstream: u, key: k, step: step, model: model, quoted: quoted})
		if c.body.rest != nil {
			break // it can be sent only once
		}
	}
}

// follow arranges a route's lanes for this call. The usual call needs no copy of them.
func (c *call) follow(r *route, maker pins.Pin, known bool) {
	c.route, c.lanes, c.plan.Choices = r, r.lanes, r.choices
	copied := false
	edit := func() {
		if !copied {
			c.lanes, copied = slices.Clone(c.lanes), true
		}
	}
	for i := range r.lanes {
		l := &r.lanes[i]
		if !l.upstream.speaks(c.endpoint.Dialect) {
			edit()
			c.lanes[i].skip = skipDialect
		} else if l.key == nil && c.key != "" && c.addresses(l) {
			edit()
			c.lanes[i].target = c.target(l.upstream, nil, fingerprintOf(c.key), l.model)
		}
	}

	last, inSession := c.findSession()
	if r.varies || inSession || c.facts.Pinned {
		edit()
	}
	switch {
	case c.facts.Pinned && known:
		c.pin(maker, true)
	case c.facts.Pinned: // what a conversation holds was made by the target that last served it
		c.pin(last, inSession && slices.ContainsFunc(c.lanes, func(l lane) bool { return l.is(last) }))
	default:
		if r.varies {
			shuffle(c.lanes)
			rotate(c.lanes)
		}
		if inSession {
			promote(c.lanes, func(l lane) bool { return l.is(last) && l.Model() == last.Model })
		}
	}
	if copied {
		c.plan.Choices = choicesOf(c.lanes, nil)
	}
}

// addresses reports whether a lane leads to the origin that the caller addressed.
func (c *call) addresses(l *lane) bool {
	return l.step == nil || !c.unaddressed && originOf(l.upstream.doors[c.endpoint.Dialect].url) == c.origin
}

func (c *call) findSession() (pins.Pin, bool) {
	id, _ := c.req.Context().Value(sessionKey{}).(string)
	if id = cmp.Or(id, c.req.Header.Get(c.table.affinity.Header), c.facts.CacheKey); id == "" {
		return pins.Pin{}, false
	}
	c.session = pins.Name(c.route.name, c.key, id)
	return c.transport.sessions.Get(c.session)
}

// is reports whether l has the provider and key of a pin.
func (l *lane) is(p pins.Pin) bool {
	return l.upstream.name == p.Provider && (l.key == nil || l.key.label == p.Key)
}

func (l *lane) pin() pins.Pin {
	return pins.Pin{Provider: l.upstream.name, Key: l.Key(), Model: l.Model()}
}

// pin skips every lane outside the account that made the call's stored state,
// which is the first lane's unless the maker is known.
func (c *call) pin(maker pins.Pin, known bool) {
	if !known {
		maker = c.lanes[slices.IndexFunc(c.lanes, func(l lane) bool { return l.skip == "" })].pin()
	}
	account := ""
	if u := c.table.providers[maker.Provider]; u != nil {
		account = u.Account
	}
	for i := range c.lanes {
		if l := &c.lanes[i]; l.skip == "" && !l.is(maker) && (account == "" || l.upstream.Account != account) {
			l.skip = skipPinned
		}
	}
	promote(c.lanes, func(l lane) bool { return l.skip == "" && l.is(maker) })
	promote(c.lanes, func(l lane) bool { return l.skip == "" && l.is(maker) && l.Model() == maker.Model })
}
