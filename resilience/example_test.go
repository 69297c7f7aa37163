package resilience_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/resilience"
)

// The same dropped connection is retried on a read and stops a write.
func Example() {
	guard, err := resilience.NewGuard("bank", resilience.Policy{Retry: resilience.Retry{Backoff: time.Millisecond}})
	if err != nil {
		log.Fatal(err)
	}
	calls := 0
	dropsOnce := func(context.Context, string) (int, error) {
		if calls++; calls == 1 {
			return 0, io.ErrUnexpectedEOF
		}
		return 42, nil
	}

	balance, err := resilience.Wrap(guard, resilience.Idempotent, dropsOnce)(context.Background(), "account")
	fmt.Println("read:", balance, err, "calls:", calls)

	calls = 0
	_, err = resilience.Wrap(guard, resilience.Unsafe, dropsOnce)(context.Background(), "account")
	fmt.Println("write:", classify.Error(err).Reason(), "calls:", calls)
	// Output:
	// read: 42 <nil> calls: 2
	// write: ambiguous_outcome calls: 1
}

func ExampleWithBudget() {
	guard, err := resilience.NewGuard("search", resilience.Policy{})
	if err != nil {
		log.Fatal(err)
	}
	search := resilience.Wrap(guard, resilience.Idempotent, func(context.Context, string) (string, error) { return "nothing", nil })

	ctx := resilience.WithBudget(context.Background(), resilience.Budget{Attempts: 10})
	for err == nil { // an agent stuck in a loop
		_, err = search(ctx, "again")
	}
	fmt.Println(classify.Error(err).Class(), resilience.Spent(ctx).Attempts)
	// Output: budget_exceeded 10
}
