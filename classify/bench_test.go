package classify_test

import (
	"strings"
	"testing"

	"github.com/backstop/backstop/classify"
)

func BenchmarkReply(b *testing.B) {
	typical := `{"error":{"message":"Rate limit hit for acme-large in organization org-1 on tokens per minute: Limit 30000, ` +
		`Used 29000, Requested 1800. Please try again in 1.6s. See https://example.com/limits.","type":"tokens","code":"rate_limit_exceeded"}}`
	hostile := "model input token limit not 1 exceed max context retry "
	for _, c := range []struct{ name, body string }{
		{"typical", typical},
		{"short", envelope("The server is overloaded")},
		{"hostile_4KiB", strings.Repeat(hostile, 4<<10/len(hostile))},
		{"hostile_64KiB", strings.Repeat(hostile, 64<<10/len(hostile))},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := classify.Reply{Status: 429, Body: []byte(c.body)}
			b.ReportAllocs()
			for b.Loop() {
				_ = builtIn.Reply(r)
			}
		})
	}
}
