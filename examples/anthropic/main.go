// This example rescues a stream from Anthropic's SDK.
// It needs no key: the provider is a fake on loopback.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/backstop/backstop/provider"
	"github.com/backstop/backstop/provider/providertest"
)

func main() {
	// The first stream fails after its preamble, which no SDK retries.
	fake := providertest.Start("claude", providertest.OK().ErrorAfter(0, providertest.Overloaded()), providertest.OK())
	defer fake.Close()

	client := anthropic.NewClient(option.WithHTTPClient(provider.Wrap(http.DefaultClient)),
		option.WithBaseURL(fake.URL()), option.WithAPIKey("example-key"))

	stream := client.Messages.NewStreaming(context.Background(), anthropic.MessageNewParams{
		Model:     "claude-sonnet-4-5",
		MaxTokens: 100,
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hello"))},
	})
	defer stream.Close()
	for stream.Next() {
		fmt.Print(stream.Current().Delta.Text)
	}
	if err := stream.Err(); err != nil {
		log.Panic(err)
	}
	fmt.Println("\nrequests:", fake.Hits())
}
