package classify_test

import (
	"errors"
	"fmt"

	"github.com/backstop/backstop/classify"
)

func Example() {
	f := classify.Error(errors.New("status 429: daily limit reached, try again in 3h20m"))
	fmt.Println(f.Class(), f.Outcome(), f.RetryAfter())
	fmt.Println(f.Message())
	// Output:
	// quota_exhausted unknown 3h20m0s
	// The account's credit or usage allowance is spent.
}

func ExampleFailed() {
	errSoldOut := errors.New("sold out")
	f := classify.Error(fmt.Errorf("booking: %w", classify.Failed(errSoldOut)))
	fmt.Println(f.Class(), f.Outcome(), errors.Is(f, errSoldOut))
	// Output: execution_failed failed true
}

func ExampleNewClassifier() {
	c, err := classify.NewClassifier([]classify.Rule{
		{Contains: "tank is empty", Class: classify.QuotaExhausted},
	}, "open-sesame")
	if err != nil {
		panic(err)
	}
	fmt.Println(c.Reply(classify.Reply{Provider: "acme", Status: 503, Body: []byte("The tank is empty for open-sesame")}))
	// Output: backstop: quota_exhausted from acme (HTTP 503, outcome unknown): The tank is empty for [REDACTED]
}
