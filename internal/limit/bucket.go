package limit

import (
	"time"

	"golang.org/x/time/rate"
)

// full is a bucket's size in rate.Limiter's whole tokens.
const full = 1 << 30

// A bucket is a token bucket whose level runs up to 1. Below 0 it is in debt
// to calls that are waiting.
type bucket struct {
	period time.Duration // from empty to full
	tokens *rate.Limiter
}

func newBucket(period time.Duration) bucket {
	return bucket{period, rate.NewLimiter(rate.Limit(full/period.Seconds()), full)}
}

func (b bucket) level(now time.Time) float64 { return b.tokens.TokensAt(now) / full }

// refill returns how far the level rises in d.
func (b bucket) refill(d time.Duration) float64 { return float64(d) / float64(b.period) }

// delay returns how long it takes until the level reaches need.
func (b bucket) delay(now time.Time, need float64) time.Duration {
	return time.Duration(max(need-b.level(now)-dust, 0) * float64(b.period))
}

// take lowers the level, or raises it for a negative amount. ReserveN does
// both, by at most the burst at a time.
func (b bucket) take(now time.Time, amount float64) {
	for amount = min(max(amount, -maxStretch), maxStretch); amount != 0; {
		part := min(max(amount, -1), 1)
		b.tokens.ReserveN(now, int(part*full))
		amount -= part
	}
}
