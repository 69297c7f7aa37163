// This example runs a tool loop in which a refund needs approval, loses its
// reply, and is followed by the model's running out of credit. A backup agent
// finishes the task, and the customer is refunded once.
// It needs no key: both models are scripted fakes on loopback.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/backstop/backstop/fallback"
	"github.com/backstop/backstop/provider"
	"github.com/backstop/backstop/provider/providertest"
	"github.com/backstop/backstop/resilience"
	"github.com/backstop/backstop/tool"
)

func main() {
	const arguments = `{"order": 42}`
	primary := providertest.Start("primary",
		providertest.ToolCall("lookup", arguments), providertest.ToolCall("refund", arguments), providertest.QuotaExhausted())
	defer primary.Close()
	backup := providertest.Start("backup",
		providertest.ToolCall("notify", arguments), providertest.Text("Order 42 is refunded, and the customer knows."))
	defer backup.Close()

	ctx := tool.WithScope(context.Background(), "ticket-7")
	box, err := tool.New(tool.Config{Rules: []tool.Rule{{Match: "refund", Decision: tool.NeedsApproval}}})
	check(err)
	store := &shop{refunds: map[string]string{}}
	check(store.addTo(box))

	// A real program would post this to a chat, and approve from its button.
	box.Subscribe(func(c tool.Change) {
		if c.New.State == tool.PendingApproval {
			fmt.Printf("approving call %v: %s %s\n", c.New.ID, c.New.Tool, c.New.Arguments)
			_, err := box.Approve(ctx, c.New.ID, "operator")
			check(err)
		}
	})

	first, second := link(primary, box), link(backup, box)
	second.Handover = handover
	answer, err := fallback.Chain(resilience.Idempotent, first, second)(ctx, "Refund order 42 and tell the customer.")
	check(err)
	fmt.Println(answer)
	fmt.Printf("refunds: %d, mails: %d\n", len(store.refunds), store.mails)
}

// link returns a whole agent as one target of a chain.
func link(model *providertest.Provider, box *tool.Box) fallback.Target[string, string] {
	guard, err := resilience.NewGuard(model.Name(), resilience.Policy{})
	check(err)
	client := openai.NewClient(option.WithHTTPClient(provider.Wrap(http.DefaultClient)),
		option.WithBaseURL(model.URL()+"/v1"), option.WithAPIKey("no-real-key"))
	return fallback.To(guard, agent{client, model.Name(), box}.run)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
