package provider_test

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/backstop/backstop/provider"
	pt "github.com/backstop/backstop/provider/providertest"
)

// An inspected body is kept, so unlike a streamed one it could be rewound.
func TestHTTP2DoesNotReplayACallWithHostedTools(t *testing.T) {
	var hits atomic.Int32
	s := startHTTP2(t, nil, resetOnce(&hits))
	defer s.Client().CloseIdleConnections()
	if got := send(provider.Wrap(s.Client()), hosted.request(t.Context(), s.URL, "m")); hits.Load() != 1 || !got.stopped() {
		t.Errorf("sent %d times and got %v, want once and a stop", hits.Load(), got)
	}
}

func TestACancelledDownloadDoesNotReadAsWhole(t *testing.T) {
	inRig(t, func(r *rig) {
		r.a.Script(pt.OK().StallAfter(1))
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		resp, err := r.client.Do(newRequest(ctx, http.MethodGet, r.a.URL()+"/v1/files/f/content", nil))
		if err != nil {
			r.Fatal(err)
		}
		defer resp.Body.Close()
		cancel()
		synctest.Wait()
		if body, err := io.ReadAll(resp.Body); err == nil {
			r.Errorf("%q was read with no error", body)
		}
	})
}
