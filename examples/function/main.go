// This example guards plain functions: a search, which may be repeated, and a
// payment, which may not.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/fallback"
	"github.com/backstop/backstop/resilience"
)

func guard(name string) *resilience.Guard {
	g, err := resilience.NewGuard(name, resilience.Policy{})
	if err != nil {
		log.Panic(err)
	}
	return g
}

func main() {
	ctx := context.Background()

	index := func(context.Context, string) (string, error) { return "", errors.New("503 Service Unavailable") }
	cache := func(_ context.Context, query string) (string, error) { return "cached hits for " + query, nil }
	search := fallback.Chain(resilience.Idempotent, fallback.To(guard("index"), index), fallback.To(guard("cache"), cache))
	fmt.Println(search(ctx, "otters"))

	charges := 0
	charge := func(context.Context, int) (string, error) {
		charges++
		return "", errors.New("connection reset by peer") // did it go through?
	}
	pay := fallback.Chain(resilience.Unsafe, fallback.To(guard("bank"), charge), fallback.To(guard("other bank"), charge))
	_, err := pay(ctx, 100)
	f := classify.Error(err)
	fmt.Println("outcome:", f.Outcome(), "stopped:", f.Stopped(), "charges:", charges)
}
