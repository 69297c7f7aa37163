package loop

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/backstop/backstop/breaker"
	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/internal/telemetry"
)

// labels name a target in metrics. They leave out the key, which callers choose.
type labels struct{ provider, model attribute.KeyValue }

func (g *Group) labels(model string) *labels {
	return &labels{keyProvider.String(telemetry.Label(g.Name)), semconv.GenAIRequestModel(telemetry.Label(model))}
}

// labelled returns an option with the target's labels and more.
func (t *Target) labelled(more ...attribute.KeyValue) metric.MeasurementOption {
	l := t.labels.Load()
	if l == nil {
		l = t.group.labels(t.model)
		t.labels.Store(l)
	}
	return metric.WithAttributeSet(attribute.NewSet(append(more, l.provider, l.model)...))
}

func (c *call) measureAttempt(choice *Choice, step *classify.Attempt, reply *Reply) {
	c.meters.Attempts.Add(c.ctx, 1, choice.labelled(keyClass.String(string(step.Class)), keyDecision.String(string(step.Decision))))
	if step.Decision == classify.Failover {
		c.measureFailover(choice.Target, step)
	}
	if c.plan.Kind != LLM {
		return
	}
	operation := semconv.GenAIOperationNameKey.String(c.plan.Operation)
	system := semconv.GenAIProviderNameKey.String(telemetry.Label(choice.System))
	if step.Class == "" {
		c.meters.OperationDuration.Record(c.ctx, step.Took.Seconds(), choice.labelled(operation, system))
	} else {
		c.meters.OperationDuration.Record(c.ctx, step.Took.Seconds(), choice.labelled(operation, system, semconv.ErrorTypeKey.String(string(step.Class))))
	}
	if reply.FirstChunk > 0 {
		c.meters.FirstChunk.Record(c.ctx, reply.FirstChunk.Seconds(), choice.labelled(operation, system))
	}
	if reply.Input >= 0 {
		c.meters.Tokens.Record(c.ctx, int64(reply.Input), choice.labelled(operation, system, semconv.GenAITokenTypeInput))
	}
	if reply.Output >= 0 {
		c.meters.Tokens.Record(c.ctx, int64(reply.Output), choice.labelled(operation, system, semconv.GenAITokenTypeOutput))
	}
}

func (c *call) measureFailover(from *Target, step *classify.Attempt) {
	if len(c.plan.Choices) > 1 {
		c.meters.Failovers.Add(c.ctx, 1, from.labelled(keyClass.String(string(step.Class))))
	}
}

func (c *call) measureCall(choice *Choice, f *classify.Failure) {
	var class classify.Class
	if f != nil {
		class = f.Class()
	}
	labels := choice.labelled(keyResult.String(c.result(f)), keyClass.String(string(class)))
	c.meters.Calls.Add(c.ctx, 1, labels)
	c.meters.Duration.Record(c.ctx, time.Since(c.began).Seconds(), labels)
}

// changed reports a change of health.
func (g *Group) changed(change breaker.Change) {
	ctx := context.Background()
	if meters := g.telemetry.Meters(); meters != nil {
		l := g.labels(change.Model)
		meters.State.Record(ctx, int64(change.Status), metric.WithAttributes(l.provider, l.model, keyScope.String(change.Scope.String())))
	}
	if logger := g.telemetry.Logger; logger != nil && change.From != change.Status {
		attrs := []slog.Attr{
			slog.String("provider", g.Name), slog.String("model", change.Model), slog.String("fingerprint", change.Key),
			slog.String("scope", change.Scope.String()), slog.String("from", change.From.String()), slog.String("to", change.Status.String()),
		}
		level := slog.LevelInfo
		if change.Status == breaker.Open || change.Status == breaker.Held {
			level, attrs = slog.LevelWarn, append(attrs, slog.String("class", string(change.Cause.Class())), slog.Duration("wait", change.Wait))
		}
		logger.LogAttrs(ctx, level, "backstop: health changed", attrs...)
	}
	if watcher := g.watcher.Load(); watcher != nil && *watcher != nil {
		(*watcher)(change)
	}
}

// log writes one decision.
func (c *call) log(logger *slog.Logger, step *classify.Attempt) {
	if logger == nil {
		return
	}
	level := slog.LevelInfo
	switch step.Decision {
	case classify.FailClosed, classify.GiveUp:
		level = slog.LevelWarn
	case classify.Skip:
		level = slog.LevelDebug // every call of an outage has one
	case classify.Served:
		if c.attempts == 1 {
			level = slog.LevelDebug
		}
	default:
	}
	if !logger.Enabled(c.ctx, level) {
		return
	}
	logger.LogAttrs(c.ctx, level, "backstop: "+string(step.Decision),
		slog.String("request_id", c.requestID()), slog.String("call", c.plan.Subject), slog.String("target", step.Target),
		slog.String("decision", string(step.Decision)), slog.String("reason", step.Reason),
		slog.String("class", string(step.Class)), slog.String("outcome", string(step.Outcome)),
		slog.Int("status", step.Status), slog.Duration("wait", step.Wait))
}
