package fallback_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/backstop/backstop/fallback"
	"github.com/backstop/backstop/resilience"
)

func Example() {
	primary, _ := resilience.NewGuard("primary", resilience.Policy{})
	backup, _ := resilience.NewGuard("backup", resilience.Policy{})
	ask := fallback.Chain(resilience.Idempotent,
		fallback.To(primary, func(context.Context, string) (string, error) {
			return "", errors.New("429: You exceeded your current quota (insufficient_quota)")
		}),
		fallback.To(backup, func(_ context.Context, question string) (string, error) {
			return "the backup's answer to " + question, nil
		}),
	)
	fmt.Println(ask(context.Background(), "why?"))
	// Output: the backup's answer to why? <nil>
}

// An agent that has sent an email is not run again. Its backup is told what was done.
func ExampleTarget_handover() {
	mail, _ := resilience.NewGuard("mail", resilience.Policy{})
	primary, _ := resilience.NewGuard("primary", resilience.Policy{})
	backup, _ := resilience.NewGuard("backup", resilience.Policy{})
	send := resilience.Wrap(mail, resilience.Unsafe, func(context.Context, string) (string, error) { return "sent", nil })

	agent := fallback.Chain(resilience.Idempotent,
		fallback.To(primary, func(ctx context.Context, _ string) (string, error) {
			if _, err := send(ctx, "invoice"); err != nil {
				return "", err
			}
			return "", errors.New("the model is overloaded")
		}),
		fallback.Target[string, string]{
			Guard: backup,
			Func:  func(_ context.Context, task string) (string, error) { return task, nil },
			Handover: func(_ context.Context, task string, done []fallback.Effect) (string, error) {
				for _, e := range done {
					task += fmt.Sprintf("; already done: %s(%s) = %s", e.Name, e.Arguments, e.Result)
				}
				return task, nil
			},
		},
	)
	fmt.Println(agent(context.Background(), "bill the customer"))
	// Output: bill the customer; already done: mail("invoice") = "sent" <nil>
}
