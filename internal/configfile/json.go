package configfile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
)

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// plainEscapes rewrites the strings of a JSON file without the two escapes that
// the YAML parser lacks: \/ and surrogate pairs. Lines keep their numbers.
func plainEscapes(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return jsonString.ReplaceAllFunc(data, func(literal []byte) []byte {
		var text string
		if !bytes.ContainsRune(literal, '\\') || json.Unmarshal(literal, &text) != nil {
			return literal
		}
		return strconv.AppendQuote(nil, text)
	})
}
