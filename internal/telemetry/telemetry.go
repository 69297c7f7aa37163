// Package telemetry finds the tracer and the instruments that a call should
// use, and finds none, cheaply, when the program has installed no provider.
package telemetry

import (
	"log/slog"
	"reflect"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/backstop/backstop"

// A Source follows the given providers, or the global ones where they are nil,
// even if those are installed later.
type Source struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	Logger         *slog.Logger // nil for none

	tracer atomic.Pointer[derived[trace.TracerProvider, trace.Tracer]]
	meters atomic.Pointer[derived[metric.MeterProvider, *Meters]]
}

// Tracer returns nil if tracing is off.
func (s *Source) Tracer() trace.Tracer {
	p := s.TracerProvider
	if p == nil {
		p = otel.GetTracerProvider()
	}
	return derive(&s.tracer, p, func(p trace.TracerProvider) trace.Tracer { return p.Tracer(scope) })
}

// Meters returns nil if metrics are off.
func (s *Source) Meters() *Meters {
	p := s.MeterProvider
	if p == nil {
		p = otel.GetMeterProvider()
	}
	return derive(&s.meters, p, func(p metric.MeterProvider) *Meters { return newMeters(p.Meter(scope)) })
}

// derived is a value made from a provider.
type derived[P comparable, V any] struct {
	provider P
	fixed    bool // the provider's type cannot be compared, so a change cannot be seen
	value    V
}

func derive[P comparable, V any](cache *atomic.Pointer[derived[P, V]], p P, build func(P) V) V {
	d := cache.Load()
	if d == nil || !d.fixed && d.provider != p {
		d = &derived[P, V]{provider: p, fixed: !reflect.ValueOf(p).Comparable()}
		if !placeholder(reflect.TypeOf(p)) {
			d.value = build(p)
		}
		cache.Store(d)
	}
	return d.value
}

// placeholder reports whether t is what OpenTelemetry hands out until a program
// installs a provider. Its spans record nothing but still allocate.
func placeholder(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global"
}
