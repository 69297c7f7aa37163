package main

import (
	"strings"
	"testing"
)

func TestAWordThatIsNotUnderstoodExitsWith2(t *testing.T) {
	for _, line := range []string{"nope", "--nope", "help nope", "completion nope", "calls nope", "serve nope", "version nope"} {
		wantExit(t, 2, "nope", strings.Fields(line)...)
	}
	for _, line := range []string{"--help", "help", "help serve", "help calls list", "completion"} {
		wantExit(t, 0, "Usage:", strings.Fields(line)...)
	}
}
