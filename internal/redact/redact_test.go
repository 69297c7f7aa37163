package redact

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
)

// places are the places where a secret that nobody configured can stand, as $.
var places = []string{
	"Authorization: Bearer $", "authorization: Basic $", "sent bearer $ to it", "x-api-key: $", "X-Goog-Api-Key=$",
	"Incorrect API key provided: $.", "api key: $", "OPENAI_API_KEY=$", "password = '$'", "Cookie: a=b; session=$",
	"https://user:$@host/path", "postgres://u:p@$@host", "https://host/?alt=sse&key=$&x=1", "https://host/?X-Amz-Signature=$",
	`{"accessToken":"$"}`, `{"ACCESS_TOKEN": "two words $"}`, `{"client-secret":["$"]}`, `{"credentials":{"a":{"b":"$"}}}`,
	`{"api\u005fkey":"$"}`, `{"password":"a\"$"}`, `cut short: {"password":"a\"$`, `data: {"token":"$"}`,
	"{'api_key': '$'}", "{'x-api-key': b'$'}", "map[X-Api-Key:[$]]", `http.Header{"Api-Key":[]string{"$"}}`, "{APIKey:$ Model:m}",
	"line\nsk-$", "key%20sk-$", "AIza$$", "gsk_$$", "eyJ$.$.$", "-----BEGIN PRIVATE KEY-----\n$$\n$\n-----END PRIVATE KEY-----",
}

func TestSecretIsFoundAtEveryDepthOfQuoting(t *testing.T) {
	for _, place := range places {
		text := strings.ReplaceAll(place, "$", "canary1canary")
		quoted, _ := json.Marshal(text)
		inJSON := `{"error":` + string(quoted) + `}`
		forms := []string{text, inJSON, `{"raw":` + strconv.Quote(inJSON) + `}`}
		if !strings.Contains(place, `\u`) && !strings.Contains(place, "credentials") {
			forms = append(forms, "sdk said "+inJSON)
		}
		for _, form := range forms {
			got := (*Redactor)(nil).Text(form)
			if strings.Contains(got, "canary") || json.Valid([]byte(form)) && !json.Valid([]byte(got)) {
				t.Errorf("%s\n gave %s", form, got)
			}
			if again := (*Redactor)(nil).Text(got); again != got {
				t.Errorf("%s\n changed again to %s", got, again)
			}
		}
	}
}

func TestKnownSecretIsFoundInEverySpelling(t *testing.T) {
	r := (*Redactor)(nil).With("canary/+ \"é", "").Union((*Redactor)(nil).With("Bearer canary-two", "1234567890"))
	for _, text := range []string{
		`a canary/+ "é b`, `canary%2F%2B+%22%C3%A9`, `{"m":"canary\/+ \"\u00e9"}`, `sdk: "canary/+ \"é"`,
		"xcanary-twox", `{"canary-two":1}`, `{"n":1234567890}`,
	} {
		if got := r.Text(text); strings.Contains(got, "canary") || strings.Contains(got, "12345") {
			t.Errorf("%s gave %s", text, got)
		}
	}
}

func TestCleanTextIsUntouched(t *testing.T) {
	r := (*Redactor)(nil).With("x", "null")
	for _, text := range []string{
		`{ "max_tokens": 5, "prompt_tokens": 7, "param": null, "key": "model", "token": null, "m": "\u00e9" }`,
		"Invalid token: expected a name", "Bearer authentication is required", "task-management-system-overview",
		"https://example.com/a?b=c mail me@example.com", "x-api-key header is required", "Missing API key: none was sent",
		`{"error":{"param":"api_key","code":"invalid_api_key"}}`, "first_token=30s",
	} {
		if got := r.Text(text); got != text {
			t.Errorf("%s\n gave %s", text, got)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, place := range places {
		f.Add(place, "$")
	}
	f.Add(`{"a":[1,true,"\\"],"secret":-1e5}`, "true")
	f.Fuzz(func(t *testing.T, text, secret string) {
		r := (*Redactor)(nil).With(secret, "canary-canary")
		if got := r.Text(text); json.Valid([]byte(text)) && !json.Valid([]byte(got)) {
			t.Errorf("%q became invalid: %q", text, got)
		}
		if got := r.Text(text + " canary-canary " + text); strings.Contains(got, "canary-canary") {
			t.Errorf("kept the secret: %q", got)
		}
	})
}

func BenchmarkText(b *testing.B) {
	for _, unit := range []string{"a plain word ", "key=", "key:", "a://", `token:"`, `\`, "x PRIVATE KEY-----", "token "} {
		for _, size := range []int{4 << 10, 64 << 10} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(unit+strconv.Itoa(size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					(*Redactor)(nil).Text(text)
				}
			})
		}
	}
}
