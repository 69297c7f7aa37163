package fleet

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/backstop/backstop/internal/testenv"
)

func TestManyReportsOfOneFaultBecomeOneNotice(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: testenv.Redis(t).Addr})
	defer client.Close()
	var f Fleet
	batch := client.TxPipeline() // so that all arrive at one moment
	for _, n := range []notice{{Wait: time.Minute}, {Wait: time.Minute, Stated: true}, {Wait: 5 * time.Minute, Stated: true}, {}} {
		n.at = time.Now()
		for range 20 {
			f.queueNotice(t.Context(), batch, n)
		}
	}
	if _, err := batch.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	if n := client.XLen(t.Context(), "health").Val(); n != 4 {
		t.Errorf("a hold, a wait, a longer wait and a recovery became %d notices", n)
	}
}
