package provider_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/backstop/backstop/provider"
	"github.com/backstop/backstop/provider/providertest"
)

func ExampleWrap() {
	flaky := providertest.Start("flaky", providertest.Overloaded(), providertest.OK())
	defer flaky.Close()

	client := provider.Wrap(http.DefaultClient) // give this to any SDK
	resp, err := client.Post(flaky.URL()+"/v1/chat/completions", "application/json",
		strings.NewReader(`{"model":"m","messages":[]}`))
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", resp.Header.Get("Backstop-Attempts"), "attempts")
	// Output: 200 OK after 2 attempts
}

func ExampleNewTransport() {
	primary := providertest.Start("primary", providertest.QuotaExhausted())
	defer primary.Close()
	backup := providertest.Start("backup")
	defer backup.Close()

	transport, err := provider.NewTransport(provider.Config{
		Providers: map[string]provider.Provider{
			"primary": {BaseURL: primary.URL(), APIKey: "primary-key"},
			"backup":  {BaseURL: backup.URL(), APIKey: "backup-key"},
		},
		Routes: map[string][]provider.Target{
			"chat": {{Provider: "primary", Model: "large"}, {Provider: "backup", Model: "small"}},
		},
	}, nil)
	if err != nil {
		log.Panic(err)
	}
	client := &http.Client{Transport: transport}
	resp, err := client.Post(primary.URL()+"/v1/chat/completions", "application/json",
		strings.NewReader(`{"model":"chat","stream":true,"messages":[]}`))
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body) // a cut stream would be an error here
	fmt.Println(resp.Header.Get("Backstop-Target"), err)
	// Output: backup/small <nil>
}
