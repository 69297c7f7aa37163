// Package redact removes secrets from error text.
package redact

import (
	"slices"
	"strings"
)

// A Redactor removes known secrets. A nil one knows none.
type Redactor struct{ secrets []string }

// With returns a Redactor that also knows these secrets.
func (r *Redactor) With(secrets ...string) *Redactor {
	if r == nil {
		return &Redactor{secrets}
	}
	return &Redactor{slices.Concat(r.secrets, secrets)}
}

// Text returns text without its secrets.
func (r *Redactor) Text(text string) string {
	if r != nil {
		for _, s := range r.secrets {
			if s != "" {
				text = strings.ReplaceAll(text, s, "[REDACTED]")
			}
		}
	}
	return text
}
