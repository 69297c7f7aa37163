package provider

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/internal/fault"
	"github.com/backstop/backstop/internal/loop"
	"github.com/backstop/backstop/resilience"
)

// retryCountHeader is how the official SDKs number their own resends.
const retryCountHeader = "X-Stainless-Retry-Count"

const maxResends = 10_000

// resends counts the unsafe requests that an SDK may send again, because we
// proved that they had not run. It also resends for reasons that we never see,
// such as its own timeout, and those must be stopped.
type resends struct {
	mu      sync.Mutex
	allowed *simplelru.LRU[[sha256.Size]byte, int]
}

// add changes the count for a request, and reports false if it would go below zero.
func (r *resends) add(id [sha256.Size]byte, n int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.allowed == nil {
		r.allowed, _ = simplelru.NewLRU[[sha256.Size]byte, int](maxResends, nil) // fails only for a size below one
	}
	count, _ := r.allowed.Peek(id)
	if count += n; count > 0 {
		r.allowed.Add(id, count)
	} else {
		r.allowed.Remove(id)
	}
	return count >= 0
}

// sending returns which sending of its request this is, if an SDK has said.
func (c *call) sending() (int, bool) {
	values := c.req.Header[retryCountHeader]
	if len(values) == 0 {
		return 0, false
	}
	n, err := strconv.Atoi(values[0])
	return n, err == nil
}

func (c *call) resendID(sending int) (id [sha256.Size]byte) {
	h := sha256.New()
	fmt.Fprintf(h, "%d %q %q %q %d\n", sending, c.req.Method, c.req.URL, c.key, c.req.ContentLength)
	h.Write(c.body.bytes())
	h.Sum(id[:0])
	return id
}

func (c *call) allowResend() {
	if n, ok := c.sending(); ok {
		c.transport.resends.add(c.resendID(n+1), 1)
	}
}

// checkResend returns a stop if the call repeats one that may have run.
func (c *call) checkResend() *classify.Failure {
	if c.plan.Safety != resilience.Unsafe || c.plan.Kind != loop.LLM {
		return nil
	}
	if n, _ := c.sending(); n <= 0 || c.req.Response != nil || c.transport.resends.add(c.resendID(n), -1) {
		return nil
	}
	return c.unattempted(classify.Unknown, classify.OutcomeUnknown, "the SDK resent a request that may already have run",
		fault.Detail{Stopped: true, Kind: "ambiguous_outcome", Reason: "sdk_resend"})
}
