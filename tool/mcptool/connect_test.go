package mcptool_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/trace"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/tool"
)

func TestAFailedConnectionNamesItsServerAndTrace(t *testing.T) {
	_, guarded := newRig(t, "memory", current).guard(tool.Config{})
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{7}, SpanID: trace.SpanID{7}})
	missing := filepath.Join(t.TempDir(), "missing")
	_, err := guarded.Connect(trace.ContextWithSpanContext(t.Context(), span), "files", func() mcp.Transport {
		return &mcp.CommandTransport{Command: exec.Command(missing)}
	}, nil)
	f, ok := errors.AsType[*classify.Failure](err)
	if !ok || f.Source() != "files" || f.ID() != span.TraceID().String() || f.Outcome() != classify.OutcomeNotExecuted {
		t.Errorf("got %v with id %s", err, f.ID())
	}
}
