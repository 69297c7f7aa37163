package wire

import "bytes"

// Kind says what a frame means for its stream.
type Kind uint8

// The kinds of frame.
const (
	Preamble Kind = iota // well-formed, with nothing of the answer in it
	Ping                 // a keep-alive or a comment
	Content              // part of the answer, perhaps the last, or a hosted tool starting
	End                  // a finish reason, the sentinel or the closing usage
	Error                // the provider reports a failure
	Other                // cannot be parsed
)

func (k Kind) String() string {
	return [...]string{"preamble", "ping", "content", "end", "error", "other"}[min(k, Other)]
}

const sentinel = "[DONE]"

// progress follows an answer through its frames.
type progress struct {
	reader
	failed, done     bool
	opened, finished choiceSet
	lastHead         []byte
}

func (p *progress) whole() bool {
	return !p.failed && (p.done || p.opened != choiceSet{} && p.opened == p.finished)
}

// classify takes in the frame that f has found.
func (p *progress) classify(f *framer) Kind {
	data, event := bytes.TrimSpace(f.payload()), f.bytes(f.event)
	switch {
	case p.dialect != None && string(event) == "error":
		p.failed = true
		return Error
	case len(data) == 0 && f.stray:
		return Other
	case len(data) == 0:
		return Ping
	case p.dialect == None:
		return Content
	case string(data) == sentinel:
		// Gateways add it to other dialects' streams, where it proves nothing.
		if p.done = p.done || p.dialect == OpenAI; p.done || p.failed || p.whole() {
			return End
		}
		return Preamble
	case p.readChunk(data) != nil:
		return Other
	}
	if len(p.facts.event) > 0 {
		event = p.facts.event
	}
	p.facts.note(p.dialect, event)
	return p.absorb(string(event) == "ping" || string(event) == "keepalive")
}

// maxHead bounds what is remembered of a chunk.
const maxHead = 1 << 10

// readChunk reads a frame's data. Chat chunks open with the same id, model and
// date, most of their length, and those need reading only once.
func (p *progress) readChunk(data []byte) error {
	if len(p.lastHead) > 0 && bytes.HasPrefix(data, p.lastHead) {
		return p.resume(data, len(p.lastHead))
	}
	err := p.read(data)
	if n := p.facts.head; err == nil && 0 < n && n <= maxHead {
		p.lastHead = append(p.lastHead[:0], data[:n]...)
	}
	return err
}

// note adds what an event's name says.
func (f *facts) note(d Dialect, event []byte) {
	// Only a later event can know why a message stopped.
	if f.stopped && (d == Gemini || d == Anthropic && string(event) != "message_start") {
		f.done = true
	}
	if d != Anthropic && d != Responses {
		return
	}
	switch string(event) {
	case "response.failed", "response.error":
		f.failed = true
	case "response.completed", "response.incomplete", "message_stop":
		f.done = true
	case "content_block_delta":
		f.content = true
	case "content_block_start", "response.output_item.added":
		switch string(f.item) {
		case "text", "thinking", "message", "reasoning":
		default:
			f.content = true
		}
	case "response.created", "response.queued", "response.in_progress",
		"response.content_part.added", "response.reasoning_summary_part.added":
	default:
		f.content = f.content || hasPrefix(event, "response.")
	}
}

// absorb adds a frame's facts to the stream's.
func (p *progress) absorb(ping bool) Kind {
	f := &p.facts
	p.failed, p.done = p.failed || f.failed, p.done || f.done
	p.opened.add(f.opened)
	p.finished.add(f.finished)
	switch {
	case f.failed:
		return Error
	case f.content:
		return Content
	case f.done, f.finished != choiceSet{}, f.usage && p.whole():
		return End
	case ping:
		return Ping
	default:
		return Preamble
	}
}
