package provider

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/backstop/backstop/internal/loop"
)

const azureDeployments = "/deployments/"

// outgoing returns the request for one lane, with the given configured key or none.
func (c *call) outgoing(ctx context.Context, l *lane, key *keyValue) *http.Request {
	out := c.req.WithContext(ctx)
	pieces := [3][]byte{c.body.bytes()}
	if c.signed {
		c.body.attach(out, pieces)
		return out
	}

	// What the caller sent for one origin, or with one key, goes nowhere else.
	var drop func(name string) bool
	switch {
	case c.strayed || !c.addresses(l):
		drop = private
	case key != nil && key.bare[0] != c.key:
		drop = ofKey
	}
	u := l.upstream
	configured := key != nil || len(u.credentials) == 0 // else the caller's own account, at this provider

	keyHeader, deployment := u.keyHeader(c), false
	if l.step != nil {
		out.URL, deployment = c.address(l)
		if !c.addresses(l) {
			out.Host = ""
		}
		if deployment {
			keyHeader = cmp.Or(u.KeyHeader, "Api-Key")
		}
		if l.quoted != nil && (l.model != c.facts.Model || c.endpoint.Model != "") {
			pieces = c.facts.Splice(c.body.bytes(), l.quoted)
		}
	}
	c.body.attach(out, pieces)

	// Azure's api-version belongs to its deployment URLs.
	stale := l.step != nil && !deployment && (c.onDeployment() || !c.addresses(l))
	if out.URL.RawQuery != "" && (drop != nil || stale) || configured && len(u.Query) > 0 {
		query := out.URL.Query()
		for name := range query {
			if drop != nil && drop(name) || stale && name == "api-version" {
				delete(query, name)
			}
		}
		for name, value := range u.Query {
			if configured {
				query.Set(name, value)
			}
		}
		address := *out.URL
		address.RawQuery, out.URL = query.Encode(), &address
	}

	// Without the caller's Accept-Encoding, net/http hands us replies that we can read.
	decode := c.plan.Kind == loop.LLM && out.Header["Accept-Encoding"] != nil
	if drop == nil && key == nil && !decode && len(u.Headers) == 0 && u.Transport == nil {
		return out
	}
	out.Header = make(http.Header, len(c.req.Header)+len(u.Headers)+1)
	for name, values := range c.req.Header {
		if (drop == nil || !drop(name)) && (!decode || name != "Accept-Encoding") {
			out.Header[name] = slices.Clip(values)
		}
	}
	for name, value := range u.Headers {
		if configured {
			out.Header[name] = []string{value}
		}
	}
	switch {
	case key == nil || drop == nil: // it already carries this key
	case keyHeader == bearerHeader:
		out.Header[keyHeader] = key.bearer
	default:
		out.Header[keyHeader] = key.bare
	}
	return out
}

// keyHeader returns where u takes the key for this call.
func (u *upstream) keyHeader(c *call) string {
	if d, ok := u.doors[c.endpoint.Dialect]; ok {
		return d.keyHeader
	}
	header := bearerHeader // a path of no dialect belongs to the provider's own API
	for _, d := range u.doors {
		if d.keyHeader != bearerHeader {
			header = d.keyHeader
		}
	}
	return header
}

func (c *call) onDeployment() bool {
	return c.endpoint.Model != "" && strings.Contains(c.endpoint.Prefix, azureDeployments)
}

// address returns a lane's URL, and whether it is one of Azure's that names a deployment.
func (c *call) address(l *lane) (_ *url.URL, deployment bool) {
	door := l.upstream.doors[c.endpoint.Dialect]
	prefix := door.url.EscapedPath()
	switch root, azure := strings.CutSuffix(prefix, "/openai/v1"); {
	case strings.Contains(prefix, azureDeployments):
		deployment = true
	case !c.onDeployment():
	case azure && door.keyHeader != bearerHeader:
		prefix, deployment = root+"/openai"+azureDeployments+url.PathEscape(l.model), true
	case c.addresses(l):
		root, _, _ = strings.Cut(c.endpoint.Prefix, azureDeployments)
		prefix, deployment = root+azureDeployments+url.PathEscape(l.model), true
	}

	path := c.endpoint.Path
	if l.model != c.facts.Model {
		path = c.endpoint.PathFor(l.model)
	}
	if c.addresses(l) && prefix == c.endpoint.Prefix && path == c.endpoint.Path {
		return c.req.URL, deployment
	}
	address := &url.URL{Scheme: door.url.Scheme, Host: door.url.Host, Path: prefix + path, RawQuery: c.req.URL.RawQuery}
	if strings.Contains(address.Path, "%") {
		address.RawPath = address.Path
		address.Path, _ = url.PathUnescape(address.RawPath) // both parts came from url's own escaping
	}
	return address, deployment
}
