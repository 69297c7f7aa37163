package provider

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"syscall"
)

// A proof watches one attempt for the only sure signs that it was never sent:
// a connection was asked for and none was obtained, or the one obtained was
// closed before the first header. An error's type shows nothing, since a dial
// error can come from a replay that net/http hid.
type proof struct {
	trace      httptrace.ClientTrace
	asked, got atomic.Bool
	writes     *writes // nil unless they are watched
}

// writes is what became of the connections that an attempt obtained.
type writes struct {
	conn  atomic.Pointer[net.Conn] // the latest
	began atomic.Bool              // the request may have gone out on one
}

// watchWrites catches a pooled connection that the server closed just as it was
// handed out. Call it before watch.
func (p *proof) watchWrites() {
	w := new(writes)
	p.writes = w
	p.trace.WroteHeaderField = func(string, []string) {
		if !w.began.Load() && !w.closed() {
			w.began.Store(true)
		}
	}
}

// closed reports whether our end of the connection is known to be closed.
func (w *writes) closed() bool {
	latest := w.conn.Load()
	if latest == nil {
		return false
	}
	conn := *latest
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err == nil && errors.Is(raw.Control(func(uintptr) {}), net.ErrClosed)
}

func (p *proof) watch(ctx context.Context) context.Context {
	p.trace.GetConn = func(string) { p.asked.Store(true) }
	p.trace.GotConn = func(info httptrace.GotConnInfo) {
		if p.got.Store(true); p.writes == nil {
			return
		}
		if p.writes.conn.Load() != nil && !p.writes.closed() {
			p.writes.began.Store(true) // the one before may yet be written to
		}
		conn := info.Conn
		p.writes.conn.Store(&conn)
	}
	return httptrace.WithClientTrace(ctx, &p.trace)
}

func (p *proof) neverSent() bool {
	// In this order, since a write that begins after the close sends nothing.
	return p.asked.Load() && !p.got.Load() || p.writes != nil && p.writes.closed() && !p.writes.began.Load()
}

var errReplay = errors.New("the connection was reset after the request was sent")

// sendOnce keeps net/http from quietly sending out a second time.
func sendOnce(out *http.Request, cancel context.CancelCauseFunc) *http.Request {
	if out.GetBody = nil; out.Body != nil && out.Body != http.NoBody {
		return out // a body that cannot be rewound is enough
	}

	// HTTP/1 replays a request with no body by its method or its key's header.
	// It finds the header only in canonical case, and servers find it in any.
	switch method(out) {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		out.Body = io.NopCloser(strings.NewReader(""))
	}
	out.Header = maps.Clone(out.Header)
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := out.Header[name]; ok {
			delete(out.Header, name)
			out.Header[strings.ToLower(name)] = values
		}
	}

	// HTTP/2 replays any such request, but looks at the context before it writes.
	// The host tells a replay from a transport's own call for a token.
	var asked, wrote atomic.Value
	asked.Store("")
	return out.WithContext(httptrace.WithClientTrace(out.Context(), &httptrace.ClientTrace{
		GetConn: func(host string) { asked.Store(host) },
		WroteHeaderField: func(name string, _ []string) {
			if name == ":method" {
				wrote.Store(asked.Load())
			}
		},
		GotConn: func(httptrace.GotConnInfo) {
			if wrote.Load() == asked.Load() {
				cancel(errReplay)
			}
		},
	}))
}
