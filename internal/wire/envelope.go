package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
)

// StopCode is the code of a call that was stopped because it may have had an effect.
const StopCode = "tool_execution_stopped"

// A Problem is an error of backstop's own. A stop reports its Kind and Reason;
// any other problem, its Outcome.
type Problem struct {
	Status                                          int
	Code, Message, RequestID, Outcome, Kind, Reason string
}

type detail struct {
	Type      string `json:"@type,omitempty"`
	RequestID string `json:"request_id"`
	Outcome   string `json:"outcome,omitempty"`
	Action    string `json:"action,omitempty"`
	Kind      string `json:"failure_kind,omitempty"`
	Reason    string `json:"reason_code,omitempty"`
}

func (p Problem) detail(typ string) []byte {
	d := detail{Type: typ, RequestID: p.RequestID, Outcome: p.Outcome}
	if p.Code == StopCode {
		d.Outcome, d.Action, d.Kind, d.Reason = "", "fail_closed", p.Kind, p.Reason
	}
	return encode(d)
}

func encode[T string | detail](v T) []byte {
	b, _ := json.Marshal(v) // strings always encode
	return b
}

// Envelope returns a problem as the dialect's error body. None gets OpenAI's.
func Envelope(d Dialect, p Problem) []byte {
	code, message, detail := encode(p.Code), encode(p.Message), p.detail("")
	switch d {
	case Anthropic:
		return fmt.Appendf(nil, `{"type":"error","error":{"type":%s,"code":%[1]s,"message":%s,"detail":%s},"request_id":%s}`,
			code, message, detail, encode(p.RequestID))
	case Gemini:
		return fmt.Appendf(nil, `{"error":{"code":%d,"message":%s,"status":%s,"details":[%s],"detail":%s}}`,
			cmp.Or(p.Status, http.StatusBadGateway), message, code, p.detail("backstop"), detail)
	case Ollama:
		return fmt.Appendf(nil, `{"error":%s,"code":%s,"detail":%s}`, encode(p.Code+": "+p.Message), code, detail)
	default:
		return fmt.Appendf(nil, `{"error":{"message":%s,"type":"backstop_error","code":%s,"param":null,"detail":%s}}`,
			message, code, detail)
	}
}

// ErrorFrames returns a problem as the frames that end a broken stream, in the
// form that the dialect's official SDKs raise.
func ErrorFrames(d Dialect, p Problem) []byte {
	if p.Status < http.StatusBadRequest {
		p.Status = http.StatusBadGateway
	}
	body := Envelope(d, p)
	switch d {
	case Responses:
		// The API's own event is flat, but the SDKs raise only on an "error" member.
		return fmt.Appendf(nil, "event: error\n"+`data: {"type":"error","code":%s,"message":%s,"param":null,%s`+"\n\n",
			encode(p.Code), encode(p.Message), body[1:])
	case Anthropic:
		return fmt.Appendf(nil, "event: error\ndata: %s\n\n", body)
	case Gemini:
		// The JavaScript SDK raises only on bare JSON that no blank line follows.
		return fmt.Appendf(nil, "data: %s\n\n%[1]s\n", body)
	case Ollama:
		return append(body, '\n')
	default:
		const finish = `{"object":"chat.completion.chunk","choices":[{"index":0,"delta":{},"finish_reason":"error"}]}`
		return fmt.Appendf(nil, "data: %s\n\ndata: %s\n\ndata: %s\n\n", body, finish, sentinel)
	}
}
