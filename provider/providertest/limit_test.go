package providertest_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/backstop/backstop/provider/providertest"
)

func wantHeaders(t *testing.T, got http.Header, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if got.Get(name) != value {
			t.Errorf("%s is %q, want %q", name, got.Get(name), value)
		}
	}
}

func TestARequestLimitRefusesUntilItsStatedWait(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		r.Limit(providertest.Limits{RequestsPerMinute: 3})
		wantHeaders(t, r.post(chat, plainBody).header, map[string]string{
			"x-ratelimit-limit-requests": "3", "x-ratelimit-remaining-requests": "2", "x-ratelimit-reset-requests": "20s",
			"x-ratelimit-limit-tokens": "",
		})
		if got, want := r.statuses(3), []int{200, 200, 429}; !slices.Equal(got, want) {
			t.Errorf("statuses %v, want %v", got, want)
		}
		if got := r.post(chat, `{"model":"other"}`); got.status != 200 {
			t.Errorf("another model got %d", got.status)
		}

		time.Sleep(19500 * time.Millisecond)
		wantHeaders(t, r.post(chat, plainBody).header, map[string]string{
			"retry-after": "1", "retry-after-ms": "500", "x-ratelimit-remaining-requests": "0",
		})
		time.Sleep(500 * time.Millisecond)
		if got, want := r.statuses(2), []int{200, 429}; !slices.Equal(got, want) || r.Limited() != 3 {
			t.Errorf("after the wait: %v with %d refused, want %v with 3", got, r.Limited(), want)
		}
	})
}

func TestATokenLimitChargesReportedUsage(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		r.Limit(providertest.Limits{TokensPerMinute: 1000})
		r.Script(providertest.OK().Usage(500, 100))
		wantHeaders(t, r.post("/v1/messages", plainBody).header, map[string]string{
			"anthropic-ratelimit-tokens-limit": "1000", "anthropic-ratelimit-tokens-remaining": "400",
			"anthropic-ratelimit-tokens-reset": "2000-01-01T00:00:36Z",
		})
		wantHeaders(t, r.post("/v1/messages", plainBody).header, map[string]string{"retry-after": "12"})

		r.Script(providertest.OK().Usage(1000, 1))
		if got := r.post("/v1/messages", plainBody); !strings.Contains(got.body, "too long") {
			t.Errorf("a request above the whole limit got %+v, want an overflow", got)
		}
	})
}

func TestSteadyOverloadGetsTheAllowanceAndNoMore(t *testing.T) {
	bubble(t, func(t *testing.T, r rig) {
		r.Limit(providertest.Limits{RequestsPerMinute: 7})
		for range 301 { // five minutes, which outlasts several sweeps
			r.post(chat, plainBody)
			time.Sleep(time.Second)
		}
		if served := r.Hits() - r.Limited(); served != 7+5*7 {
			t.Errorf("served %d, want the first 7 and 7 a minute", served)
		}
	})
}
