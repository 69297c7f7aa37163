package tool

import "github.com/backstop/backstop/internal/redact"

// argumentSecrets returns what is masked in the call's arguments, and so must
// not come back in what the tool says of them.
func (v *invocation[In, Out]) argumentSecrets() []string {
	arguments := v.arguments
	if arguments == nil {
		arguments, _ = argumentsOf(v.in) // with no JSON form, none has a name
	}
	return redact.Found(string(arguments))
}

// hide returns text without the secrets in the call's arguments.
func (v *invocation[In, Out]) hide(text string) string {
	return v.box.secrets.With(v.argumentSecrets()...).Text(text)
}
