package provider

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/backstop/backstop/internal/loop"
	"github.com/backstop/backstop/internal/wire"
)

// A rewrite is how one attempt's headers and query differ from the caller's.
type rewrite struct {
	withheld   func(name string) bool // nil if all that the caller sent may go
	callersKey string                 // withheld too, under whatever name

	key            *keyValue // nil to send none, or to leave the caller's
	keyHeader      string
	headers, query map[string]string

	dropVersion bool // Azure's api-version, which belongs to its deployment URLs
	decode      bool // without the caller's Accept-Encoding, net/http hands us replies that we can read
}

// outgoing returns the request for one lane, with the given configured key or none.
func (c *call) outgoing(ctx context.Context, l *lane, key *keyValue) *http.Request {
	out := c.req.WithContext(ctx)
	c.attachBody(out, l)
	if c.signed {
		return out
	}

	u, home := l.upstream, c.addresses(l)
	r := rewrite{
		callersKey: cmp.Or(c.key, c.strayedKey), key: key, keyHeader: u.keyHeader(c.endpoint.Dialect),
		decode: c.plan.Kind == loop.LLM && out.Header["Accept-Encoding"] != nil,
	}
	// What the caller sent for one origin, or with one key, goes nowhere else.
	switch {
	case c.strayed || !home:
		r.withheld = private
	case key != nil && key.bare[0] != c.key:
		r.withheld = ofKey
	default:
		r.key = nil
	}
	if key != nil || len(u.credentials) == 0 { // else it is the caller's own account at this provider
		r.headers, r.query = u.Headers, u.Query
	}
	if l.step != nil {
		var deployment bool
		if out.URL, deployment = c.address(l); deployment && u.KeyHeader == "" {
			r.keyHeader = azureKeyHeader
		}
		r.dropVersion = !deployment && (c.onDeployment() || !home)
	}
	if !home {
		out.Host = ""
	}

	out.URL = r.url(out.URL)
	// A provider's own transport gets a copy, since one that signs tends to write to it.
	if r.withheld != nil || r.decode || len(r.headers) > 0 || u.Transport != nil {
		out.Header = r.header(out.Header)
	}
	return out
}

// bodyFor returns the body with the lane's model in it.
func (c *call) bodyFor(l *lane) [3][]byte {
	if l.quoted != nil && (l.model != c.facts.Model || c.endpoint.Model != "") {
		return c.facts.Splice(c.body.bytes(), l.quoted)
	}
	return [3][]byte{c.body.bytes()}
}

// shortestKey is the length below which a key is a placeholder that any value might hold.
const shortestKey = 12

func (r *rewrite) withholds(name string, values []string) bool {
	return r.withheld != nil && (r.withheld(name) || len(r.callersKey) >= shortestKey &&
		slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, r.callersKey) }))
}

func (r *rewrite) url(u *url.URL) *url.URL {
	if len(r.query) == 0 && (u.RawQuery == "" || r.withheld == nil && !r.dropVersion) {
		return u
	}
	query := u.Query()
	for name, values := range query {
		if r.withholds(name, values) || r.dropVersion && name == "api-version" {
			delete(query, name)
		}
	}
	for name, value := range r.query {
		query.Set(name, value)
	}
	address := *u
	address.RawQuery = query.Encode()
	return &address
}

func (r *rewrite) header(sent http.Header) http.Header {
	h := make(http.Header, len(sent)+len(r.headers)+1)
	for name, values := range sent {
		if !r.withholds(name, values) {
			h[name] = slices.Clip(values)
		}
	}
	if r.decode {
		delete(h, "Accept-Encoding")
	}
	for name, value := range r.headers {
		h[name] = []string{value}
	}
	if r.key != nil {
		h[r.keyHeader] = r.key.valueFor(r.keyHeader)
	}
	return h
}

// keyHeader returns where u takes the key for a dialect.
func (u *upstream) keyHeader(dialect wire.Dialect) string {
	if u.speaks(dialect) {
		return u.entrances[dialect].keyHeader
	}
	// A path of no dialect belongs to the provider's own API.
	for _, own := range [...]wire.Dialect{wire.Anthropic, wire.Gemini, wire.OpenAI, wire.Responses, wire.Ollama} {
		if d, ok := u.doors[own]; ok && d.keyHeader != bearerHeader {
			return d.keyHeader
		}
	}
	return bearerHeader
}
