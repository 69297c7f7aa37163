package providertest

import (
	"fmt"

	"github.com/tidwall/gjson"
)

func geminiObject(a answer, part string, last bool) string {
	finish, output := "", 0
	if last {
		finish, output = `"finishReason":"STOP",`, a.output
	}
	return fmt.Sprintf(`{"candidates":[{"content":{"parts":[%s],"role":"model"},%s"index":0}],`+
		`"usageMetadata":{"promptTokenCount":%d,"candidatesTokenCount":%d,"totalTokenCount":%d},"modelVersion":%s,"responseId":%q}`,
		part, finish, a.input, output, a.input+output, a.model, a.id)
}

func geminiText(text string) string { return `{"text":` + quote(text) + `}` }

func geminiPart(a answer) string {
	if a.tool != "" {
		return fmt.Sprintf(`{"functionCall":{"name":%s,"args":%s}}`, quote(a.tool), oneLine(a.text()))
	}
	return geminiText(a.text())
}

// oneLine compacts JSON, since a line break would end the frame that holds it.
func oneLine(json string) string { return gjson.Get(json, "@ugly").Raw }

func geminiPlain(a answer) string { return geminiObject(a, geminiPart(a), true) }

// geminiArray answers a streaming call that did not ask for alt=sse.
func geminiArray(a answer) string { return "[" + geminiPlain(a) + "]" }

func geminiStream(a answer) frames {
	frame := func(payload string) string { return "data: " + payload + "\r\n\r\n" }
	f := frames{end: []string{frame(geminiObject(a, geminiText(""), true))}, fail: frame}
	if a.tool != "" {
		f.content = []string{frame(geminiObject(a, geminiPart(a), false))}
		return f
	}
	for _, piece := range a.pieces {
		f.content = append(f.content, frame(geminiObject(a, geminiText(piece), false)))
	}
	return f
}
