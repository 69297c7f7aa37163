package tool_test

import (
	"context"
	"testing"
	"time"

	"github.com/backstop/backstop/resilience"
	"github.com/backstop/backstop/tool"
)

func nothing(context.Context, payment) (string, error) { return "ok", nil }

var someRules = []tool.Rule{{Match: "drop_*", Decision: tool.Deny}, {Match: "wire_*", Decision: tool.NeedsApproval}}

func BenchmarkCall(b *testing.B) {
	for _, c := range []struct {
		name   string
		safety resilience.Safety
		config tool.Config
	}{
		{"read", resilience.Idempotent, tool.Config{Rules: someRules}},
		{"read/secrets", resilience.Idempotent, tool.Config{Secrets: []string{canary}}},
		{"read/timeout", resilience.Idempotent, tool.Config{Timeout: time.Minute}},
		{"write/memory", resilience.Unsafe, tool.Config{}},
	} {
		b.Run(c.name, func(b *testing.B) {
			fn := add(b, newBox(b, c.config), payTool{Safety: c.safety, Func: nothing})
			b.ReportAllocs()
			for b.Loop() {
				must(fn(context.Background(), rent))
			}
		})
	}
}

func BenchmarkAdapterRead(b *testing.B) {
	a := adapter(b, newBox(b, tool.Config{Rules: someRules}))
	r := tool.Request{Name: "lookup", Arguments: []byte(`{"id":42,"name":"ann"}`), Safety: resilience.Idempotent, Func: echo}
	b.ReportAllocs()
	for b.Loop() {
		must(a.Call(context.Background(), r))
	}
}
