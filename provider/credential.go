package provider

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/backstop/backstop/internal/redact"
)

// A fingerprint stands for a key wherever the key itself must not be kept or
// shown. The zero fingerprint stands for no key.
type fingerprint [8]byte

func fingerprintOf(key string) fingerprint {
	if key == "" {
		return fingerprint{}
	}
	sum := sha256.Sum256([]byte(key))
	return fingerprint(sum[:])
}

func (f fingerprint) String() string {
	if f == (fingerprint{}) {
		return ""
	}
	return hex.EncodeToString(f[:])
}

// A credential is a configured key. It keeps its fingerprint, and so its
// health, when the key is refreshed.
type credential struct {
	digest fingerprint
	label  string
	value  atomic.Pointer[keyValue]

	refreshing chan struct{} // a lock that a caller can stop waiting for
	asked      time.Time
}

// A keyValue is a key in the two forms that a header takes.
type keyValue struct{ bare, bearer []string }

func newKeyValue(key string) *keyValue { return &keyValue{[]string{key}, []string{"Bearer " + key}} }

func (v *keyValue) valueFor(header string) []string {
	if header == bearerHeader {
		return v.bearer
	}
	return v.bare
}

func newCredential(key string) *credential {
	k := &credential{digest: fingerprintOf(key), refreshing: make(chan struct{}, 1)}
	k.label = k.digest.String()
	k.value.Store(newKeyValue(key))
	return k
}

func (k *credential) fingerprint() fingerprint {
	if k == nil {
		return fingerprint{}
	}
	return k.digest
}

// refresh replaces a refused key and reports whether there is another to try.
// Calls that were refused together share one refresh.
func (k *credential) refresh(ctx context.Context, refused *keyValue, renew func(context.Context, string) (string, error)) bool {
	select {
	case k.refreshing <- struct{}{}:
		defer func() { <-k.refreshing }()
	case <-ctx.Done():
		return false
	}
	if k.value.Load() != refused {
		return true
	}
	if time.Since(k.asked) < time.Second {
		return false
	}
	key, err := renew(ctx, refused.bare[0])
	if ctx.Err() == nil {
		k.asked = time.Now()
	}
	if key = strings.TrimSpace(key); err != nil || key == "" || key == refused.bare[0] {
		return false
	}
	k.value.Store(newKeyValue(key))
	return true
}

// keyHeaders are where the LLM APIs take a key.
var keyHeaders = [...]string{bearerHeader, "X-Api-Key", "Api-Key", "X-Goog-Api-Key"}

// callersKey returns what identifies the credential that a request carries, and
// whether the request is signed. A signature changes each time; its key id does not.
func callersKey(req *http.Request) (key string, signed bool) {
	for _, name := range keyHeaders {
		if values := req.Header[name]; len(values) > 0 {
			if _, scope, ok := strings.Cut(values[0], " Credential="); ok && strings.HasPrefix(values[0], "AWS4-") {
				key, _, _ = strings.Cut(scope, "/")
				return key, true
			}
			if key = strings.TrimSpace(strings.TrimPrefix(values[0], "Bearer")); key != "" {
				return key, false
			}
		}
	}
	if req.URL.RawQuery == "" {
		return "", false
	}
	query := req.URL.Query()
	if query.Has("X-Amz-Signature") {
		key, _, _ = strings.Cut(query.Get("X-Amz-Credential"), "/")
		return key, true
	}
	return query.Get("key"), false
}

// Words that mark a header or a query parameter as one provider's business.
// Gateways invent their own names, so no list of whole names would do.
var (
	secretWords  = [...]string{"auth", "key", "token", "secret", "cookie", "credential", "passw", "signature", "jwt", "bearer"}
	accountWords = [...]string{
		"organi", "-org", "org-", "org_", "project", "workspace", "account", "tenant", "team", "customer", "subscription", "bill",
		"x-amz-", "x-portkey-", "cf-access-",
	}
)

func mentions(name string, words []string) bool {
	for _, word := range words {
		if strings.Contains(name, word) {
			return true
		}
	}
	return false
}

func isSecret(name string) bool {
	name = strings.ToLower(name)
	return mentions(name, secretWords[:]) && !strings.HasSuffix(name, "idempotency-key") || name == "sig"
}

// private reports whether a header or a parameter must stay with the origin
// that the caller addressed.
func private(name string) bool {
	switch name {
	case "Content-Type", "Content-Length", "Accept", "User-Agent", "Anthropic-Version", "Anthropic-Beta", "Traceparent", "Accept-Encoding":
		return false
	case "Referer": // it can hold the URL, and so the key, of the hop before
		return true
	}
	return !strings.HasPrefix(name, "X-Stainless-") && (isSecret(name) || mentions(strings.ToLower(name), accountWords[:]))
}

// ofKey reports whether a header or a parameter goes with the caller's key, and
// so must go when another key takes its place at the same origin.
func ofKey(name string) bool {
	switch http.CanonicalHeaderKey(name) {
	case bearerHeader, "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "Key",
		"Openai-Organization", "Openai-Project", "Anthropic-Workspace-Id", "X-Goog-User-Project":
		return true
	}
	return false
}

// secretsIn returns the credentials in a request's headers and URL.
func secretsIn(header http.Header, u *url.URL) (secrets []string) {
	for _, values := range [...]map[string][]string{header, u.Query()} {
		for name, list := range values {
			if isSecret(name) {
				secrets = appendSecrets(secrets, list...)
			}
		}
	}
	// A user with no password is a token.
	if password, _ := u.User.Password(); u.User != nil {
		secrets = append(secrets, cmp.Or(password, u.User.Username()))
	}
	if user, password, ok := (&http.Request{Header: header}).BasicAuth(); ok {
		secrets = append(secrets, cmp.Or(password, user))
	}
	for _, cookies := range header["Cookie"] {
		secrets = append(secrets, redact.Found("Cookie: "+cookies)...)
	}
	return secrets
}

// appendSecrets adds values, without a scheme such as Bearer, and the credentials in any that is a URL.
func appendSecrets(secrets []string, values ...string) []string {
	for _, value := range values {
		if _, token, ok := strings.Cut(value, " "); ok && !strings.Contains(token, " ") {
			value = token
		}
		if secrets = append(secrets, value); strings.Contains(value, "://") {
			secrets = append(secrets, redact.Found(value)...)
		}
	}
	return secrets
}

func (r *resolved) secrets() []string {
	secrets := append([]string(nil), r.keys...)
	for _, values := range [...]map[string]string{r.Headers, r.Query} {
		for name, value := range values {
			if isSecret(name) {
				secrets = appendSecrets(secrets, value)
			}
		}
	}
	return secrets
}
