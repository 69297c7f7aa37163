package mcptool

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/backstop/backstop/classify"
)

// A witness sees what became of the HTTP requests of one attempt. The SDK's
// errors cannot be proof: they read the same before and after a tool has run,
// and one attempt may be several requests.
type witness struct {
	sent, refused atomic.Int32
	why           atomic.Pointer[classify.Failure]
	broke         atomic.Bool // a 5xx, whose body is not the tool's answer
}

type witnessKey struct{}

func withWitness(ctx context.Context) (context.Context, *witness) {
	w := new(witness)
	return context.WithValue(ctx, witnessKey{}, w), w
}

// refusal returns the reason if every request was turned away at the door.
func (w *witness) refusal() error {
	if refused := w.refused.Load(); refused == 0 || refused != w.sent.Load() {
		return nil
	}
	return classify.NotExecuted(w.why.Load())
}

func (w *witness) refuse(why *classify.Failure) {
	w.why.Store(why)
	w.refused.Add(1)
}

// witnessed returns t with its requests shown to their witnesses, if it is the
// SDK's Streamable HTTP transport.
func witnessed(t mcp.Transport) mcp.Transport {
	streamable, ok := t.(*mcp.StreamableClientTransport)
	if !ok {
		return t
	}
	copied, client := *streamable, *cmp.Or(streamable.HTTPClient, http.DefaultClient)
	client.Transport = witnessTransport{cmp.Or(client.Transport, http.DefaultTransport)}
	copied.HTTPClient = &client
	return &copied
}

type witnessTransport struct{ base http.RoundTripper }

func (t witnessTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	w, ok := req.Context().Value(witnessKey{}).(*witness)
	if !ok {
		return t.base.RoundTrip(req)
	}
	w.sent.Add(1)
	var sought, connected atomic.Bool // a base of the user's may report neither
	resp, err := t.base.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { sought.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})))
	switch {
	case err != nil:
		if sought.Load() && !connected.Load() {
			w.refuse(classify.Error(err))
		}
	case resp.StatusCode == http.StatusNotFound && req.Header.Get("Mcp-Session-Id") != "":
		w.refuse(classify.New(classify.Transient, classify.OutcomeNotExecuted, mcp.ErrSessionMissing))
	case resp.StatusCode >= 500:
		w.broke.Store(true)
	case resp.StatusCode >= 400:
		f := (*classify.Classifier)(nil).Reply(classify.Reply{Status: resp.StatusCode, Header: resp.Header})
		if f.Outcome() == classify.OutcomeNotExecuted {
			w.refuse(f)
		}
	}
	return resp, err
}
