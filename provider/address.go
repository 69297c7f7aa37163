package provider

import (
	"net/url"
	"strings"
)

const (
	azureDeployments = "/deployments/"
	azureKeyHeader   = "Api-Key"
)

// addresses reports whether a lane leads to the origin that the caller addressed.
func (c *call) addresses(l *lane) bool {
	return l.step == nil || !c.unaddressed && l.upstream.entrances[c.endpoint.Dialect].origin == c.origin
}

// address returns a routed lane's URL, and whether it is one of Azure's that names a deployment.
func (c *call) address(l *lane) (_ *url.URL, deployment bool) {
	door := &l.upstream.entrances[c.endpoint.Dialect]
	prefix, path := c.prefix(l, door), c.endpoint.Path
	if l.model != c.facts.Model {
		path = c.endpoint.PathFor(l.model)
	}
	deployment = strings.Contains(prefix, azureDeployments)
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

// prefix returns a door's path. A call on an Azure deployment's URL keeps that
// form wherever it is known to work, with the lane's model as the deployment.
func (c *call) prefix(l *lane, d *entrance) string {
	prefix := d.prefix
	if !c.onDeployment() || strings.Contains(prefix, azureDeployments) {
		return prefix
	}
	if root, ok := strings.CutSuffix(prefix, "/openai/v1"); ok && d.keyHeader != bearerHeader {
		return root + "/openai" + azureDeployments + url.PathEscape(l.model)
	}
	if c.addresses(l) {
		root, _, _ := strings.Cut(c.endpoint.Prefix, azureDeployments)
		return root + azureDeployments + url.PathEscape(l.model)
	}
	return prefix
}

func (c *call) onDeployment() bool {
	return c.endpoint.Model != "" && strings.Contains(c.endpoint.Prefix, azureDeployments)
}
