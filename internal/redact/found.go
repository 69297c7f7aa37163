package redact

import (
	"net/url"
	"strings"
)

// maxFound bounds what one text can add to the cost of redacting another.
const maxFound = 64

// Found returns the secrets that a request gives away by their shape, name or
// place. An error may quote them with nothing around them that does.
func Found(request string) (secrets []string) {
	for _, c := range recognize(request, nil) {
		// A user and a password, or several cookies, can each be quoted alone.
		for part := range strings.FieldsFuncSeq(request[c.from:c.to], func(r rune) bool { return r == ':' || r == ';' }) {
			if name, value, ok := strings.Cut(part, "="); ok && name != "" && strings.Trim(value, "=") != "" {
				secrets = appendFound(secrets, value)
			}
			secrets = appendFound(secrets, part)
		}
	}
	return secrets
}

func appendFound(secrets []string, secret string) []string {
	if secret = strings.Trim(secret, ` "`); len(secret) < shortSecret || len(secrets) >= maxFound {
		return secrets
	}
	if plain, err := url.PathUnescape(secret); err == nil && plain != secret {
		secrets = append(secrets, plain)
	}
	return append(secrets, secret)
}
