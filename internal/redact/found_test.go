package redact_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/backstop/backstop/internal/redact"
)

func TestSecretsAreFoundInARequest(t *testing.T) {
	for request, want := range map[string]string{
		"https://me:open%20sesame@tools.invalid/mcp":        "open sesame",
		"https://tools.invalid/mcp?v=1&token=opensesame":    "opensesame",
		"Cookie: theme=dark; session=opensesame":            "opensesame",
		`{"user":"somebody-long","password":"open sesame"}`: "open sesame",
	} {
		if got := redact.Found(request); !slices.Contains(got, want) || slices.Contains(got, "somebody-long") {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
	if got := redact.Found(`{"city":"Amsterdam","password":"no"}`); got != nil {
		t.Errorf("got %q, want nothing that would shred an error", got)
	}
	var many strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&many, "password=opensesame%d ", i)
	}
	if got := redact.Found(many.String()); len(got) > 100 {
		t.Errorf("kept %d secrets, want a bounded number", len(got))
	}
}
