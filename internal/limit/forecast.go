package limit

import "time"

const (
	// memory is how long a forecast lasts with no reply to confirm it, and so
	// the longest that a wrong one can hold calls up.
	memory = 2 * time.Minute

	// headroom is the part of a limit kept clear while calls are being held
	// up. It absorbs wrong estimates and other instances' calls.
	headroom = 0.05
)

// A forecast follows a provider's count of one resource between replies.
//
// Providers count in a token bucket or in a window, and do not say which, so
// both are kept up and the replies decide which one is asked. Both hold
// fractions of this instance's share of the limit.
type forecast struct {
	limit float64
	rough bool    // our amounts are estimates
	scale float64 // what the provider charges for each unit of them

	// Decaying sums behind scale.
	charged, estimated float64

	bucket bucket

	windowed bool
	log      window
	span     time.Duration // the window's length: the longest reset seen
	resetAt  time.Time     // when the count in the last reply is due to be cleared
	due      float64       // that count
	sliding  bool          // a reset has passed and left the count standing

	last    reading
	heard   time.Time // when last arrived
	pressed time.Time // when this forecast last held a call up
}

func newForecast(res resource, limit float64) *forecast {
	return &forecast{limit: limit, rough: res == tokens, scale: 1, bucket: newBucket(time.Minute)}
}

func (f *forecast) staleAt() time.Time { return f.heard.Add(memory) }

// cost returns the fraction of our share that n uses.
func (f *forecast) cost(n, share float64) float64 { return n * f.scale / (f.limit * share) }

func (f *forecast) period() time.Duration {
	switch {
	case !f.windowed:
		return f.bucket.period
	case f.span == 0, f.span > 30*time.Second && f.span < 62*time.Second:
		return time.Minute
	}
	return f.span
}

// left returns the fraction of our share that is free.
func (f *forecast) left(now time.Time) float64 {
	if f.windowed {
		return 1 - f.counted(now)
	}
	return f.bucket.level(now)
}

// counted returns what is in the window.
func (f *forecast) counted(now time.Time) float64 {
	before := f.log.total
	sum := f.log.sum(now)
	f.due = max(f.due-(before-sum), 0)
	if f.due > 0 && !now.Before(f.resetAt) {
		f.log.trim(f.due)
		f.due = 0
	}
	return f.log.total
}

func (f *forecast) delay(now time.Time, n, share float64) (wait time.Duration) {
	need := min(max(f.cost(n, share), 1/maxAmount+2*dust), 1)
	counted := f.counted(now)
	if !f.windowed {
		wait = f.bucket.delay(now, need)
	} else if wait = f.log.delay(now, 1-need); wait > 0 && f.due > 0 && counted-f.due+need <= 1+dust {
		wait = min(wait, f.resetAt.Sub(now))
	}
	return min(wait, f.staleAt().Sub(now))
}

func (f *forecast) take(now, at time.Time, n, share float64) {
	cost := f.cost(n, share)
	f.bucket.take(now, cost)
	f.log.add(at.Add(f.period()), cost, f.period())
}

func (f *forecast) giveBack(now, at time.Time, n, share float64) {
	cost := f.cost(n, share)
	f.bucket.take(now, -cost)
	f.log.remove(at.Add(f.period()), cost)
}

// correct brings the forecast into line with a reply.
func (f *forecast) correct(now time.Time, r reading, share float64) {
	if r.call < f.last.call {
		return // overtaken by the reply to a later call
	}
	f.recognise(now, r)
	if f.rough {
		f.rescale(r, share)
	}
	used := r.used / f.limit
	if now.Sub(f.pressed) < time.Minute {
		used += headroom
	}
	since := f.cost(r.since, share)

	// The provider counted when the request arrived, and has refilled since.
	level := min(1-used+f.bucket.refill(now.Sub(r.sent))-since, 1)
	f.bucket.take(now, f.bucket.level(now)-level)

	// The window is compared as it stood then too.
	if gap := used + since - f.counted(now) - f.lapsedSince(r.sent); gap > 0 {
		f.log.add(r.sent.Add(f.period()), gap, f.period())
	} else {
		f.log.trim(-gap)
	}
	f.due = 0
	if r.timed && !f.sliding {
		f.resetAt, f.due = now.Add(r.reset), max(f.log.total-since, 0)
	}
	f.last, f.heard = r, now
}

func (f *forecast) lapsedSince(time.Time) float64 { return 0 }

// recognise tells a bucket from a window. A bucket's reset is in proportion to
// what is used.
func (f *forecast) recognise(now time.Time, r reading) {
	if !r.timed {
		f.windowed = f.windowed || r.refused && r.used+r.own > f.limit
		return
	}
	f.span = max(f.span, r.reset)
	if f.last.timed && r.sent.After(f.heard.Add(f.last.reset)) && r.used > f.limit/2 && f.windowed {
		f.sliding = true
	}
	slack := time.Second
	if r.dated {
		slack += time.Second + now.Sub(r.sent)
	}
	for _, period := range [...]time.Duration{time.Minute, 24 * time.Hour} {
		each := float64(period) / f.limit
		if off := r.used*each - float64(r.reset); max(off, -off) > r.grain*each+float64(slack) {
			continue
		}
		if period != f.bucket.period {
			f.bucket = newBucket(period)
		}
		// A full sliding window looks like an empty bucket.
		f.windowed = f.windowed && r.used > f.limit/2
		return
	}
	f.windowed = true
}

// rescale measures what the provider charges for our estimates, which may count
// cached input and output that was never written.
func (f *forecast) rescale(r reading, share float64) {
	charged, estimated := r.used, r.own
	if f.last.call > 0 {
		elapsed := r.sent.Sub(f.last.sent)
		charged -= max(f.last.used-f.limit*float64(elapsed)/float64(f.period()), 0)
		estimated = r.total - f.last.total
	}
	const keep = 0.95
	f.charged = f.charged*keep + charged*share
	f.estimated = f.estimated*keep + estimated
	if f.estimated > 0 {
		f.scale = min(max(f.charged/f.estimated, 0), 1)
	}
}
