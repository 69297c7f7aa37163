// This example traces a call that needs a retry. A real program installs an
// exporter where this one installs a recorder.
package main

import (
	"fmt"
	"log"
	"strings"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/backstop/backstop/provider"
	"github.com/backstop/backstop/provider/providertest"
)

func main() {
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))

	fake := providertest.Start("fake", providertest.Overloaded(), providertest.OK())
	defer fake.Close()
	resp, err := provider.Wrap(nil).Post(fake.URL()+"/v1/chat/completions", "application/json",
		strings.NewReader(`{"model":"small","messages":[]}`))
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()

	for _, span := range spans.Ended() {
		fmt.Print(span.Name(), ":")
		for _, a := range span.Attributes() {
			switch a.Key {
			case "backstop.class", "backstop.decision", "backstop.result", "backstop.attempts":
				fmt.Printf(" %s=%s", a.Key, a.Value.String())
			}
		}
		fmt.Println()
	}
}
