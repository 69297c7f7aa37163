package tool_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/backstop/backstop/resilience"
	"github.com/backstop/backstop/tool"
)

func TestAnIdempotentBackupDoesNotMakeAWriteSafe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := failing(errReset), failing()
		pay := add(t, newBox(t, tool.Config{}), payTool{
			Func: first.pay, Backups: []payTool{{Name: "spare", Safety: resilience.Idempotent, Func: second.pay}},
		})
		refused(t.Context(), t, pay, tool.CodeStopped)
		first.ran(t, 1)
		second.ran(t, 0)
	})
}

func TestALateRefusalDoesNotClearAnEarlierAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, box := failing(errReset, errDeclined), newBox(t, tool.Config{Timeout: time.Second})
		pay := add(t, box, payTool{
			Safety: resilience.Keyed, Policy: resilience.Policy{Retry: resilience.Retry{Attempts: 2}},
			Func: func(ctx context.Context, p payment) (string, error) {
				receipt, err := b.pay(ctx, p)
				if err == errDeclined { //nolint:errorlint // the very value
					time.Sleep(time.Minute)
				}
				return receipt, err
			},
		})
		refused(t.Context(), t, pay, tool.CodeStopped)
		time.Sleep(time.Hour)
		b.ran(t, 2)
		states(t, box, tool.Unknown)
	})
}
