package server

import "net/http"

// upstreamTransport returns the default transport with a pool fit for a proxy.
func upstreamTransport() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 4096, 1024
	return t
}
