package provider_test

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/provider"
	pt "github.com/backstop/backstop/provider/providertest"
)

func startHTTP2(t *testing.T, h http.Handler, serve func(*http.Server, *tls.Conn, http.Handler)) *httptest.Server {
	s := httptest.NewUnstartedServer(h)
	s.EnableHTTP2, s.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	if serve != nil {
		s.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": serve}
	}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

// resetOnce speaks just enough HTTP/2 to count requests. It resets the first
// with PROTOCOL_ERROR, which net/http takes for leave to replay it, and answers
// the others with 200.
func resetOnce(hits *atomic.Int32) func(*http.Server, *tls.Conn, http.Handler) {
	const data, headers, reset, settings, endStream, endHeaders = 0, 1, 3, 4, 1, 4
	return func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
		write := func(kind, flags byte, stream []byte, payload ...byte) {
			_, _ = conn.Write(append(append([]byte{0, 0, byte(len(payload)), kind, flags}, stream...), payload...))
		}
		_, err := io.CopyN(io.Discard, conn, 24) // the client's preface
		write(settings, 0, make([]byte, 4))
		for head := make([]byte, 9); err == nil; {
			if _, err = io.ReadFull(conn, head); err == nil {
				_, err = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(head)>>8))
			}
			switch kind, stream := head[3], head[5:]; {
			case err != nil, kind != data && kind != headers, head[4]&endStream == 0:
			case hits.Add(1) == 1:
				write(reset, 0, stream, 0, 0, 0, 1)
			default:
				write(headers, endStream|endHeaders, stream, 0x88) // :status 200
			}
		}
	}
}

func TestHTTP2DoesNotReplayAnUnsafeRequest(t *testing.T) {
	for name, body := range map[string]string{"with a body": "{}", "with none": ""} {
		t.Run(name, func(t *testing.T) {
			var hits atomic.Int32
			s := startHTTP2(t, nil, resetOnce(&hits))
			post := func(client *http.Client) reply {
				hits.Store(0)
				return send(client, newRequest(t.Context(), "POST", s.URL+"/v1/batches/b/cancel", strings.NewReader(body), retryCount, "0"))
			}
			if got := post(s.Client()); hits.Load() != 2 {
				t.Fatalf("a bare client sent it %d times and got %v, so there is no replay to stop", hits.Load(), got)
			}
			if got := post(provider.Wrap(s.Client())); hits.Load() != 1 || !got.stopped() {
				t.Errorf("sent %d times and got %v, want once and a stop", hits.Load(), got)
			}
			s.Client().CloseIdleConnections()
		})
	}
}

func TestFetchingATokenIsNotAReplay(t *testing.T) {
	fake := pt.New("alpha")
	s, issuer := startHTTP2(t, fake, nil), startHTTP2(t, pt.New("issuer"), nil)
	client := provider.Wrap(&http.Client{Transport: roundTripFunc(func(req *http.Request) (*http.Response, error) {
		send(issuer.Client(), newRequest(req.Context(), "GET", issuer.URL+"/token", nil))
		return s.Client().Transport.RoundTrip(req)
	})})
	if got := send(client, newRequest(t.Context(), "DELETE", s.URL+"/v1/files/f", nil)); got.status != 200 || fake.Hits() != 1 {
		t.Errorf("got %v after %d calls", got, fake.Hits())
	}
}

func TestFailuresOverHTTP2(t *testing.T) {
	large := chat.with(`"user":"` + strings.Repeat("x", 1<<20) + `"`)
	for name, c := range map[string]struct {
		api   api
		step  pt.Step
		from  string
		class classify.Class
	}{
		"a stream":             {chatStream, pt.OK(), "alpha", ""},
		"a reset call":         {large, pt.Drop(), "bravo", ""},
		"a reset before text":  {chatStream, pt.OK().ResetAfter(0), "bravo", ""},
		"a reset after text":   {chatStream, pt.OK().ResetAfter(1), "alpha", classify.Transient},
		"a stall after text":   {chatStream, pt.OK().StallAfter(1), "alpha", classify.Transient},
		"a reset unsafe call":  {hosted, pt.Drop(), "alpha", classify.Transient},
		"an error in a stream": {chatStream, pt.OK().ErrorAfter(0, pt.Overloaded()), "bravo", ""},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pt.New("alpha", c.step), pt.New("bravo")
			first, second := startHTTP2(t, a, nil), startHTTP2(t, b, nil)
			cfg := provider.Config{
				Providers: map[string]provider.Provider{"alpha": {BaseURL: first.URL}, "bravo": {BaseURL: second.URL}},
				Routes:    map[string][]provider.Target{"chat": {{Provider: "alpha"}, {Provider: "bravo", Model: "large"}}},
			}
			if cfg.Policy.Retry.Attempts = 1; strings.Contains(name, "stall") {
				cfg.Policy.Timeouts.Idle = 50 * time.Millisecond
			}
			transport, err := provider.NewTransport(cfg, roundTripFunc(func(req *http.Request) (*http.Response, error) {
				resp, err := first.Client().Transport.RoundTrip(req) // the servers share a certificate
				if err == nil && resp.ProtoMajor != 2 {
					t.Errorf("the reply came over %s", resp.Proto)
				}
				return resp, err
			}))
			if err != nil {
				t.Fatal(err)
			}
			got := send(&http.Client{Transport: transport}, c.api.request(t.Context(), first.URL, "chat"))
			var class classify.Class
			if got.failure != nil {
				class = got.failure.Class()
			}
			if !strings.HasPrefix(got.target(), c.from) || class != c.class || a.Hits() != 1 || (b.Hits() == 1) != (c.from == "bravo") {
				t.Errorf("got %v after %d and %d calls, want class %q from %s", got, a.Hits(), b.Hits(), c.class, c.from)
			}
		})
	}
}

func TestAnUntrustedCertificateProvesThatNothingWasSent(t *testing.T) {
	fake := pt.New("alpha")
	s := startHTTP2(t, fake, nil)
	got := send(provider.Wrap(nil), hosted.request(t.Context(), s.URL, "m"))
	if got.failure == nil || got.failure.Outcome() != classify.OutcomeNotExecuted || got.failure.Stopped() || fake.Hits() != 0 {
		t.Errorf("got %v after %d calls", got, fake.Hits())
	}
}
