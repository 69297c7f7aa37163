package providertest_test

import (
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/backstop/backstop/provider/providertest"
)

func Example() {
	fake := providertest.New("primary",
		providertest.Overloaded(),
		providertest.RateLimit(2*time.Second),
		providertest.OK(), // the last step repeats
	)
	network := providertest.NewNetwork(fake)
	defer network.Close()

	for range 4 {
		resp, err := network.Client().Post(fake.URL()+"/v1/messages", "application/json", strings.NewReader(`{"model":"small"}`))
		if err != nil {
			log.Panic(err)
		}
		resp.Body.Close()
		fmt.Println(resp.StatusCode, resp.Header["Retry-After"])
	}
	fmt.Println(fake.Hits(), "hits for model", fake.Last().Model)
	// Output:
	// 529 []
	// 429 [2]
	// 200 []
	// 200 []
	// 4 hits for model small
}
