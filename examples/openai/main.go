// This example keeps a call from OpenAI's SDK working through an outage.
// It needs no key: both providers are fakes on loopback.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/backstop/backstop/provider"
	"github.com/backstop/backstop/provider/providertest"
)

func main() {
	primary := providertest.Start("primary", providertest.Overloaded())
	defer primary.Close()
	backup := providertest.Start("backup")
	defer backup.Close()

	transport, err := provider.NewTransport(provider.Config{
		Providers: map[string]provider.Provider{
			"openai": {BaseURL: primary.URL(), APIKey: "primary-key"},
			"local":  {BaseURL: backup.URL()},
		},
		Routes: map[string][]provider.Target{
			"chat": {{Provider: "openai", Model: "gpt-5"}, {Provider: "local", Model: "qwen3"}},
		},
	}, nil)
	if err != nil {
		log.Panic(err)
	}
	client := openai.NewClient(option.WithHTTPClient(&http.Client{Transport: transport}), option.WithBaseURL(primary.URL()+"/v1"))

	var resp *http.Response
	reply, err := client.Chat.Completions.New(context.Background(), openai.ChatCompletionNewParams{
		Model:    "chat", // the route
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello")},
	}, option.WithResponseInto(&resp))
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(reply.Choices[0].Message.Content)
	fmt.Println(resp.Header.Get("Backstop-Target"), "answered on attempt", resp.Header.Get("Backstop-Attempts"))
}
