package fleet_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/backstop/backstop/fleet"
	"github.com/backstop/backstop/provider"
)

func ExampleJoin() {
	transport, err := provider.NewTransport(provider.FromEnv(), nil)
	if err != nil {
		log.Fatal(err)
	}
	member, err := fleet.Join(context.Background(), transport, fleet.Config{URL: "redis://redis.internal:6379?name=production"})
	if err != nil {
		log.Fatal(err) // the URL is wrong; a server that is down is no error
	}
	defer member.Close()

	_ = &http.Client{Transport: transport} // give this to an SDK
}

func ExampleConfig_String() {
	fmt.Println(fleet.Config{URL: "redis://:hunter2@redis.internal?name=production"})
	// Output: production at redis.internal:6379
}
