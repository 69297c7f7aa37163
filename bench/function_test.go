package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	failsafefallback "github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/backstop/backstop/breaker"
	"github.com/backstop/backstop/fallback"
	"github.com/backstop/backstop/resilience"
)

// both times call alone, and from every core at once.
func both(b *testing.B, name string, call func() error) {
	b.Run("mode=serial/impl="+name, func(b *testing.B) { serial(b, call) })
	b.Run("mode=parallel/impl="+name, func(b *testing.B) {
		b.ReportAllocs()
		parallel(b, call)
	})
}

func parallel(b *testing.B, call func() error) {
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := call(); err != nil {
				b.Error(err)
				return
			}
		}
	})
}

func serial(b *testing.B, call func() error) {
	b.ReportAllocs()
	for b.Loop() {
		if err := call(); err != nil {
			b.Fatal(err)
		}
	}
}

// traced records every span and metric, and exports none.
func traced() resilience.Policy {
	return resilience.Policy{
		TracerProvider: sdktrace.NewTracerProvider(),
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
	}
}

func guard(b *testing.B, name string, p resilience.Policy) *resilience.Guard {
	g, err := resilience.NewGuard(name, p)
	if err != nil {
		b.Fatal(err)
	}
	return g
}

func double(_ context.Context, n int) (int, error) { return 2 * n, nil }

func BenchmarkFunction(b *testing.B) {
	ctx := context.Background()
	chain := func(p resilience.Policy) func() error {
		fn := fallback.Chain(resilience.Idempotent, fallback.To(guard(b, "a", p), double), fallback.To(guard(b, "b", p), double))
		return func() error { _, err := fn(ctx, 1); return err }
	}
	peer := failsafe.With(
		failsafefallback.NewWithFunc(func(failsafe.Execution[int]) (int, error) { return double(ctx, 1) }),
		retrypolicy.NewWithDefaults[int](),
		circuitbreaker.NewWithDefaults[int](),
	)
	both(b, "failsafe", func() error {
		_, err := peer.Get(func() (int, error) { return double(ctx, 1) })
		return err
	})
	both(b, "backstop", chain(resilience.Policy{}))
	both(b, "backstop_traced", chain(traced()))
}

func BenchmarkOpenCircuit(b *testing.B) {
	ctx := context.Background()
	refused := func(err error) error {
		if err == nil {
			return errors.New("the call went through")
		}
		return nil
	}

	circuit := circuitbreaker.NewBuilder[int]().WithDelay(time.Hour).Build()
	circuit.Open()
	peer := failsafe.With(retrypolicy.NewBuilder[int]().AbortOnErrors(circuitbreaker.ErrOpen).Build(), circuit)
	both(b, "failsafe", func() error {
		_, err := peer.Get(func() (int, error) { return double(ctx, 1) })
		return refused(err)
	})

	// With no patience a call is refused at once. One a second is a probe, which fails.
	policy := resilience.Policy{Retry: resilience.Retry{Attempts: 1, Patience: time.Nanosecond}, Circuit: breaker.Settings{Failures: 1}}
	down := errors.New("503 Service Unavailable")
	fn := resilience.Wrap(guard(b, "a", policy), resilience.Idempotent, func(context.Context, int) (int, error) { return 0, down })
	both(b, "backstop", func() error { _, err := fn(ctx, 1); return refused(err) })
}
