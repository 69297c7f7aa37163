package providertest

import (
	"fmt"
	"strings"
	"time"
)

// ollamaObject returns a reply or a line of a stream. With a tool, text is its
// arguments.
func ollamaObject(a answer, text, tool string, done bool) string {
	var content string
	switch {
	case strings.HasSuffix(a.req.URL.Path, "/generate"):
		content = `"response":` + quote(text)
	case tool != "":
		content = fmt.Sprintf(`"message":{"role":"assistant","content":"","tool_calls":[{"function":{"name":%s,"arguments":%s}}]}`, quote(tool), oneLine(text))
	default:
		content = `"message":{"role":"assistant","content":` + quote(text) + `}`
	}
	end := `"done":false`
	if done {
		end = fmt.Sprintf(`"done":true,"done_reason":"stop","prompt_eval_count":%d,"eval_count":%d`, a.input, a.output)
	}
	return fmt.Sprintf(`{"model":%s,"created_at":%q,%s,%s}`, a.model, a.req.Time.UTC().Format(time.RFC3339Nano), content, end)
}

func ollamaPlain(a answer) string { return ollamaObject(a, a.text(), a.tool, true) }

func ollamaStream(a answer) frames {
	line := func(payload string) string { return payload + "\n" }
	f := frames{end: []string{line(ollamaObject(a, "", "", true))}, fail: line}
	pieces := a.pieces
	if a.tool != "" {
		pieces = []string{a.text()}
	}
	for _, piece := range pieces {
		f.content = append(f.content, line(ollamaObject(a, piece, a.tool, false)))
	}
	return f
}
