package loop

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	retryCost  = 1000            // credit is counted in thousandths of a retry
	maxCredit  = 100 * retryCost // so that only recent calls count
	floorRate  = 2               // retries a second that need no credit
	floorBurst = 10
	outage     = 20 // failed attempts in a row that show retrying to be useless
)

// A retryBudget keeps retries to a share of recent calls, so that they cannot
// multiply an outage.
type retryBudget struct {
	share  int64
	credit atomic.Int64
	misses atomic.Int64
	floor  *rate.Limiter
}

func (b *retryBudget) init(share float64) {
	b.share, b.floor = int64(share*retryCost), rate.NewLimiter(floorRate, floorBurst)
}

func (b *retryBudget) earn() {
	if b.credit.Load() < maxCredit {
		b.credit.Add(b.share)
	}
}

func (b *retryBudget) succeed() {
	if b.misses.Load() != 0 {
		b.misses.Store(0)
	}
}

func (b *retryBudget) fail() { b.misses.Add(1) }

// affords reports whether a retry fits. With nowhere else to go, one always does
// until the target is plainly down: a bare SDK would have retried too.
func (b *retryBudget) affords(otherReady bool) bool {
	return !otherReady && b.misses.Load() < outage || b.credit.Load() >= retryCost || b.floor.Tokens() >= 1
}

func (b *retryBudget) spend() {
	if b.credit.Add(-retryCost) < 0 {
		b.credit.Add(retryCost)
		b.floor.AllowN(time.Now(), 1)
	}
}
