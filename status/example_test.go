package status_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/backstop/backstop/resilience"
	"github.com/backstop/backstop/status"
)

func ExampleHandler() {
	search, err := resilience.NewGuard("search", resilience.Policy{})
	if err != nil {
		log.Fatal(err)
	}
	page := status.Handler(status.Options{
		Guards: func() []*resilience.Guard { return []*resilience.Guard{search} },
	})
	mux := http.NewServeMux()
	mux.Handle("/status/", http.StripPrefix("/status", page))

	// The page's Drain button sends this.
	mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/status/api/targets/search/drain", nil))
	fmt.Println(search.State().Status)
	// Output: drained
}
