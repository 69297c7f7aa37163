package loop_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/internal/loop"
	lt "github.com/backstop/backstop/internal/loop/looptest"
	"github.com/backstop/backstop/resilience"
)

// A recorder is a policy whose spans, metrics and logs can be read as lines.
type recorder struct {
	resilience.Policy
	spans  *tracetest.SpanRecorder
	reader *metric.ManualReader
	logs   bytes.Buffer
}

func record() *recorder {
	r := &recorder{spans: tracetest.NewSpanRecorder(), reader: metric.NewManualReader()}
	r.TracerProvider = trace.NewTracerProvider(trace.WithSpanProcessor(r.spans))
	r.MeterProvider = metric.NewMeterProvider(metric.WithReader(r.reader))
	r.Logger = slog.New(slog.NewTextHandler(&r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return r
}

func line(name string, attrs []attribute.KeyValue) string {
	for _, a := range attrs {
		name += fmt.Sprintf(" %s=%v", strings.TrimPrefix(string(a.Key), "backstop."), a.Value.AsInterface())
	}
	return name
}

func (r *recorder) lines(t *testing.T) (lines []string) {
	for _, s := range r.spans.Ended() {
		lines = append(lines, line(fmt.Sprintf("span %s %v %v %s", s.Name(), s.SpanKind(), s.Status().Code, s.Status().Description), s.Attributes()))
		for _, e := range s.Events() {
			lines = append(lines, line("event "+e.Name, e.Attributes))
		}
	}
	var data metricdata.ResourceMetrics
	if err := r.reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(value any, set attribute.Set) {
				lines = append(lines, line(fmt.Sprint(m.Name, " ", value), set.ToSlice()))
			}
			var points []metricdata.DataPoint[int64]
			switch d := m.Data.(type) {
			case metricdata.Sum[int64]:
				points = d.DataPoints
			case metricdata.Gauge[int64]:
				points = d.DataPoints
			case metricdata.Histogram[int64]:
				for _, p := range d.DataPoints {
					add(p.Sum, p.Attributes)
				}
			case metricdata.Histogram[float64]:
				for _, p := range d.DataPoints {
					add(p.Sum, p.Attributes)
				}
			}
			for _, p := range points {
				add(p.Value, p.Attributes)
			}
		}
	}
	return append(lines, strings.Split(r.logs.String(), "\n")...)
}

// expect requires, for each pattern, one line that has all of its words.
func (r *recorder) expect(t *testing.T, patterns ...string) {
	t.Helper()
	lines := r.lines(t)
	for _, pattern := range patterns {
		if !slices.ContainsFunc(lines, func(l string) bool {
			words := strings.Fields(l)
			return !slices.ContainsFunc(strings.Fields(pattern), func(w string) bool { return !slices.Contains(words, w) })
		}) {
			t.Fatalf("no %q in:\n%s", pattern, strings.Join(lines, "\n"))
		}
	}
}

func TestARescuedCallShowsEveryDecision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := record()
		choices := []loop.Choice{
			{Target: group(t, "p", r.Policy).Target("a", "", "m"), System: "openai", Host: "a.example"},
			{Target: group(t, "q", r.Policy).Target("b", "", "n"), System: "anthropic"},
		}
		a := lt.New(t, "a", r.Policy, lt.Limited(time.Second), lt.Limited(time.Minute))
		for range 2 {
			_, _ = request(t.Context(), choices, a.Step, lt.After(2*time.Second, lt.OK))
		}
		r.expect(t,
			"span attempt client Error target=a class=transient outcome=unknown decision=retry reason=retryable wait_ms=1000 server.address=a.example",
			"span attempt Error target=a decision=failover reason=attempts_spent error.type=transient gen_ai.provider.name=openai gen_ai.request.model=m",
			"span attempt Unset target=b decision=served http.response.status_code=200",
			"span chat route client Unset target=b attempts=3 result=rescued safety=idempotent gen_ai.operation.name=chat gen_ai.usage.input_tokens=120 gen_ai.response.id=reply-1",
			"event skip target=a reason=held wait_ms=58000",
			"backstop.calls 2 provider=q result=rescued gen_ai.request.model=n",
			"backstop.call.duration 5 provider=q",
			"backstop.attempts 1 provider=p class=transient decision=retry",
			"backstop.attempts 2 provider=q decision=served",
			"backstop.failovers 2 provider=p class=transient",
			"backstop.breaker.state 3 provider=p scope=model",
			"gen_ai.client.operation.duration 0 gen_ai.provider.name=openai error.type=transient",
			"gen_ai.client.operation.duration 4 gen_ai.provider.name=anthropic gen_ai.operation.name=chat",
			"gen_ai.client.token.usage 240 gen_ai.token.type=input",
			"gen_ai.client.token.usage 60 gen_ai.token.type=output",
			"level=INFO target=a decision=retry wait=1s",
			"level=WARN provider=p from=closed to=held",
		)
		spans := r.spans.Ended()
		for _, attempt := range spans[:3] {
			lt.Equal(t, "parent", attempt.Parent().SpanID(), spans[3].SpanContext().SpanID())
		}
	})
}

func TestAStopCarriesItsTraceIDAndNoErrorText(t *testing.T) {
	r := record()
	inner := lt.New(t, "pay", r.Policy, lt.Return(errors.New("canary")))
	f := lt.New(t, "agent", r.Policy, inner.As(resilience.Unsafe)).Call(t.Context(), resilience.Idempotent)
	r.expect(t, "span pay internal Error result=stopped safety=unsafe outcome=unknown reason=ambiguous_outcome", "level=WARN decision=fail_closed request_id="+f.ID())
	spans := r.spans.Ended()
	lt.Equal(t, "id", f.ID(), spans[0].SpanContext().TraceID().String())
	lt.Equal(t, "the inner call's parent", spans[1].Parent().SpanID(), spans[2].SpanContext().SpanID())
	lt.Equal(t, "text shown", strings.Contains(strings.Join(r.lines(t), ""), "canary"), false)
}

func TestAHedgesLoserIsNoError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := record()
		r.HedgeAfter = time.Second
		_ = lt.New(t, "a", r.Policy, lt.Hang, lt.OK).Call(t.Context(), resilience.Idempotent)
		r.expect(t, "span attempt Unset reason=hedge_lost", "span attempt hedge=true decision=served", "span a attempts=2 result=ok")
	})
}

// Global providers and the cap on labels last as long as the process.
func inOwnProcess(t *testing.T) bool {
	const flag = "BACKSTOP_TEST_CHILD"
	if os.Getenv(flag) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), flag+"=1")
	if out, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	return false
}

func TestProvidersInstalledAfterTheGuardAreUsed(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	early := resilience.Policy{TracerProvider: otel.GetTracerProvider(), MeterProvider: otel.GetMeterProvider()}
	a, b, r := lt.New(t, "a", resilience.Policy{}, lt.OK), lt.New(t, "b", early, lt.OK), record()
	for range 2 {
		_ = a.Call(t.Context(), resilience.Idempotent)
		_ = b.Call(t.Context(), resilience.Idempotent)
		otel.SetTracerProvider(r.TracerProvider)
		otel.SetMeterProvider(r.MeterProvider)
	}
	r.expect(t, "span a result=ok", "span b result=ok", "backstop.calls 1 provider=a", "backstop.calls 1 provider=b")
}

func TestCallersCannotMakeLabelsWithoutBound(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	r := record()
	g := group(t, "p", resilience.Policy{MeterProvider: r.MeterProvider})
	for i := range 1000 {
		_, _ = request(t.Context(), []loop.Choice{{Target: g.Target("a", fmt.Sprint("key", i), fmt.Sprint("model", i))}}, lt.Fail(classify.Denied, classify.OutcomeFailed))
	}
	calls := slices.DeleteFunc(r.lines(t), func(l string) bool { return !strings.HasPrefix(l, "backstop.calls ") })
	if len(calls) > 257 {
		t.Errorf("%d series", len(calls))
	}
	r.expect(t, "backstop.calls provider=p gen_ai.request.model=other")
}
