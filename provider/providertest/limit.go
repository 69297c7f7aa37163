package providertest

import (
	"maps"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Limits are what a provider allows each pair of key and model. Zero means no
// limit.
type Limits struct {
	RequestsPerMinute int
	TokensPerMinute   int // input plus output, as the reply reports them
}

// Limit makes p enforce l from now on. Each allowance starts full and refills
// evenly over a minute. Replies in OpenAI's and Anthropic's dialects carry that
// provider's rate-limit headers.
//
// A request over a limit gets [RateLimit] with the exact wait in place of its
// step, and is not charged. One above a whole minute's tokens gets [Overflow].
func (p *Provider) Limit(l Limits) {
	p.limiter.mu.Lock()
	defer p.limiter.mu.Unlock()
	p.limiter.limits, p.limiter.accounts = l, map[account]*allowance{}
}

// Limited returns how many of p's hits were refused by [Provider.Limit].
func (p *Provider) Limited() int {
	p.limiter.mu.Lock()
	defer p.limiter.mu.Unlock()
	return p.limiter.refused
}

type limiter struct {
	mu       sync.Mutex
	limits   Limits
	accounts map[account]*allowance
	swept    time.Time
	refused  int
}

type account struct{ key, model string }

type allowance struct{ requests, tokens bucket }

// admit charges a request if it fits, and sets the rate-limit headers. If not,
// it returns the wait until it will, or zero if it never will.
func (l *limiter) admit(req Request, tokens int, h http.Header) (wait time.Duration, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limits == (Limits{}) {
		return 0, true
	}
	now := time.Now()
	a := l.allowance(account{req.Key, req.Model}, now)
	if a.tokens.limit <= 0 || tokens <= a.tokens.limit {
		wait = max(a.requests.wait(1, now), a.tokens.wait(tokens, now))
		ok = wait == 0
	}
	if ok {
		a.requests.full = a.requests.fullAfter(1, now)
		a.tokens.full = a.tokens.fullAfter(tokens, now)
	} else {
		l.refused++
	}
	a.requests.report(h, req.api.family, "requests", now)
	a.tokens.report(h, req.api.family, "tokens", now)
	return wait, ok
}

func (l *limiter) allowance(id account, now time.Time) *allowance {
	if now.Sub(l.swept) > time.Minute { // a full allowance is as good as none
		l.swept = now
		maps.DeleteFunc(l.accounts, func(_ account, a *allowance) bool {
			return !a.requests.full.After(now) && !a.tokens.full.After(now)
		})
	}
	if l.accounts[id] == nil {
		l.accounts[id] = &allowance{bucket{limit: l.limits.RequestsPerMinute}, bucket{limit: l.limits.TokensPerMinute}}
	}
	return l.accounts[id]
}

// A bucket is a token bucket, kept as the time at which it will be full.
type bucket struct {
	limit int
	full  time.Time
}

func (b bucket) untilFull(now time.Time) time.Duration { return max(0, b.full.Sub(now)) }

// fullAfter returns when b would be full if n were taken now.
func (b bucket) fullAfter(n int, now time.Time) time.Time {
	if b.limit <= 0 {
		return now
	}
	return now.Add(b.untilFull(now) + time.Duration(float64(time.Minute)*float64(n)/float64(b.limit)))
}

func (b bucket) wait(n int, now time.Time) time.Duration {
	return max(0, b.fullAfter(n, now).Sub(now)-time.Minute)
}

func (b bucket) report(h http.Header, f family, unit string, now time.Time) {
	if b.limit <= 0 {
		return
	}
	reset := b.untilFull(now)
	used := math.Ceil(reset.Minutes()*float64(b.limit) - 1e-6) // rounding must not cost a whole unit
	limit, remaining := strconv.Itoa(b.limit), strconv.Itoa(b.limit-int(used))
	switch f {
	case openAI:
		h.Set("X-Ratelimit-Limit-"+unit, limit)
		h.Set("X-Ratelimit-Remaining-"+unit, remaining)
		h.Set("X-Ratelimit-Reset-"+unit, reset.Round(time.Millisecond).String())
	case anthropic:
		h.Set("Anthropic-Ratelimit-"+unit+"-Limit", limit)
		h.Set("Anthropic-Ratelimit-"+unit+"-Remaining", remaining)
		h.Set("Anthropic-Ratelimit-"+unit+"-Reset", now.Add(reset+time.Second-1).UTC().Format(time.RFC3339))
	case gemini, ollama: // they send none
	}
}
