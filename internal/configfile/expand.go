package configfile

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

const namePattern = `[A-Za-z_][A-Za-z0-9_]*`

var (
	variable = regexp.MustCompile(`\$\{(` + namePattern + `)\}`)

	// reference matches an escape, a variable, or the start of a broken one.
	reference = regexp.MustCompile(`\$\$\{|\$\{(?:` + namePattern + `\})?`)

	// foreign matches a variable as a shell or LiteLLM would write it.
	foreign = regexp.MustCompile(`^(?:\$|os\.environ/)([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)*)$`)

	unmasker = strings.NewReplacer("$\uE000", "${", "\uE001", "}")
)

// mask hides the braces of each ${NAME} from the parser behind private-use
// characters. YAML would take them for a mapping in [${A}, ${B}].
func mask(data []byte) []byte { return variable.ReplaceAll(data, []byte("$$\uE000${1}\uE001")) }

func unmask(text string) string { return unmasker.Replace(text) }

// expand replaces each ${NAME} in text with the variable's value, which is not
// expanded again, and each $${ with ${.
func expand(text string) (_ string, err error) {
	if m := foreign.FindStringSubmatch(text); m != nil {
		return "", fmt.Errorf("write a variable as ${%s}", m[1])
	}
	return reference.ReplaceAllStringFunc(text, func(ref string) string {
		if err != nil || ref == "$${" {
			return "${"
		}
		if ref == "${" {
			err = errors.New("write a variable as ${NAME}, with no default, and a literal ${ as $${")
			return ""
		}
		name := ref[2 : len(ref)-1]
		value, ok := os.LookupEnv(name)
		if !ok {
			err = fmt.Errorf("the environment variable %s is not set; export it or remove the key", name)
		} else if ref == text && strings.TrimSpace(value) == "" {
			// An empty key or token would quietly mean none.
			err = fmt.Errorf("the environment variable %s is empty; give it a value or remove the key", name)
		}
		return value
	}), err
}
