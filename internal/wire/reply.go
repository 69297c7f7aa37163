package wire

import "errors"

// Usage counts a call's tokens. -1 means not reported.
type Usage struct{ Input, Output int }

// A Reply is what a successful response's body says.
type Reply struct {
	Failed bool // it holds an error
	Cut    bool // it is empty, or its JSON or stream ends too soon
	Usage  Usage

	ID, Model, Finish string
}

// InspectReply reads a whole body that came with a 2xx status. The ID of a
// response that can be continued is always read; other ids, Model and Finish
// only with details. A body that is not JSON is neither Failed nor Cut.
func InspectReply(d Dialect, body []byte, details bool) Reply {
	r := newReader(d, details)
	err := r.read(body)
	reply := r.reply()
	reply.Failed = err == nil && r.facts.failed
	reply.Cut = errors.Is(err, errTruncated)
	return reply
}

// A reader gathers what a reply says, from its body or from frame after frame.
type reader struct {
	walker
	dialect Dialect
	details bool
	facts   facts

	id, model, finishReason string

	// Providers report usage in parts, and a later frame may update only some.
	input  [3]int
	output [2]int
}

// facts are what one JSON document said.
type facts struct {
	event []byte // its type
	item  []byte // the type of the item or block it starts
	head  int    // where its choices begin, if it said nothing before them
	signs
}

type signs struct {
	failed  bool
	content bool
	usage   bool
	stopped bool // it gives a stop or block reason
	done    bool // the whole answer has ended

	opened, finished choiceSet
}

// A choiceSet has a bit for each choice of an answer. OpenAI allows 128.
type choiceSet [2]uint64

func (s *choiceSet) add(t choiceSet) { s[0], s[1] = s[0]|t[0], s[1]|t[1] }

func newReader(d Dialect, details bool) reader {
	return reader{dialect: d, details: details, input: [3]int{-1, -1, -1}, output: [2]int{-1, -1}}
}

func (r *reader) reply() Reply {
	return Reply{Usage: Usage{total(r.input[:]), total(r.output[:])}, ID: r.id, Model: r.model, Finish: r.finishReason}
}

func total(parts []int) int {
	sum := -1
	for _, n := range parts {
		if n >= 0 {
			sum = max(sum, 0) + n
		}
	}
	return sum
}

// read takes in an object, or a list of them as Gemini sends without SSE.
func (r *reader) read(doc []byte) error {
	r.facts = facts{}
	r.start(doc)
	switch r.peek() {
	case '{':
		r.fields()
	case '[':
		for ok := r.array(); ok; ok = r.element() {
			r.fields()
		}
	default:
		r.fail(r.i, errNotObject)
	}
	return r.finish()
}

// resume is read for a document that is known to be an object, and to have
// nothing new before offset, where its choices begin.
func (r *reader) resume(doc []byte, offset int) error {
	r.facts = facts{}
	r.start(doc)
	r.i, r.depth = spaceEnd(doc, offset), 1
	r.members([]byte("choices"))
	return r.finish()
}

func (r *reader) fields() { r.members(r.object()) }

// members reads the rest of an object, from the value of key k on.
func (r *reader) members(k []byte) {
	f := &r.facts
	for ; k != nil; k = r.member() {
		switch string(k) {
		case "id":
			r.keep(&r.id, r.details || r.dialect == Responses || r.dialect == Gemini)
		case "responseid":
			r.keep(&r.id, r.details)
		case "model", "modelversion":
			r.keep(&r.model, r.details)
		case "choices", "candidates":
			if r.depth == 1 && f.event == nil && f.item == nil && f.signs == (signs{}) {
				f.head = r.i
			}
			for ok := r.array(); ok; ok = r.element() {
				r.choice()
			}
		case "type":
			if kind := r.text(); r.depth == 1 {
				f.event = kind
				f.failed = f.failed || string(kind) == "error"
			}
		case "object":
			f.failed = string(r.skip()) == `"error"` || f.failed
		case "error":
			f.failed = r.anyFilled("") || f.failed
		case "status":
			status := r.text()
			f.failed = f.failed || string(status) == "failed"
			if string(status) != "in_progress" && string(status) != "queued" {
				r.noteFinish(status)
			}
		case "usage", "usagemetadata":
			r.usage()
		case "response", "message", "delta":
			if r.dialect == Ollama {
				f.content = r.anyFilled("role") || f.content
			} else {
				r.fields()
			}
		case "thinking":
			f.content = r.filled() || f.content
		case "item", "content_block":
			r.block()
		case "stop_reason", "blockreason":
			reason := r.text()
			f.stopped = f.stopped || len(reason) > 0
			r.noteFinish(reason)
		case "promptfeedback":
			r.fields()
		case "done":
			f.done = r.flag() && r.dialect == Ollama || f.done
		case "done_reason":
			r.noteFinish(r.text())
		case "prompt_eval_count":
			r.tally(&r.input[0])
		case "eval_count":
			r.tally(&r.output[0])
		default:
			r.skip()
		}
	}
}

// keep stores the first value that a reply gives for a field.
func (r *reader) keep(field *string, wanted bool) {
	if wanted && *field == "" {
		*field = string(r.text())
	} else {
		r.skip()
	}
}

func (r *reader) noteFinish(reason []byte) {
	if r.details && r.finishReason == "" {
		r.finishReason = string(reason)
	}
}

// anyFilled reports whether a value is filled or, for an object, whether a
// member other than except is.
func (r *reader) anyFilled(except string) (found bool) {
	if r.peek() != '{' {
		return r.filled()
	}
	for k := r.object(); k != nil; k = r.member() {
		counts := string(k) != except
		found = r.anyFilled(except) && counts || found
	}
	return found
}

// choice reads one of chat's choices or Gemini's candidates.
func (r *reader) choice() {
	f := &r.facts
	index, finished := 0, false
	for k := r.object(); k != nil; k = r.member() {
		switch string(k) {
		case "index":
			index = max(r.count(), 0)
		case "delta", "message", "text":
			f.content = r.anyFilled("role") || f.content
		case "content":
			r.parts()
		case "finish_reason", "finishreason":
			reason := r.text()
			if len(reason) > 0 && string(reason) != "FINISH_REASON_UNSPECIFIED" && string(reason) != "null" {
				finished = true
				f.failed = f.failed || string(reason) == "error"
				r.noteFinish(reason)
			}
		case "error":
			f.failed = r.anyFilled("") || f.failed
		default:
			r.skip()
		}
	}
	index = min(index, 64*len(f.opened)-1)
	f.opened[index/64] |= 1 << (index % 64)
	if finished {
		f.finished[index/64] |= 1 << (index % 64)
	}
}

func (r *reader) parts() {
	for k := r.object(); k != nil; k = r.member() {
		if string(k) != "parts" {
			r.skip()
			continue
		}
		for ok := r.array(); ok; ok = r.element() {
			r.facts.content = r.anyFilled("thought") || r.facts.content
		}
	}
}

// block reads the item or content block that an event starts.
func (r *reader) block() {
	for k := r.object(); k != nil; k = r.member() {
		switch string(k) {
		case "type":
			r.facts.item = r.text()
		case "text", "thinking", "content":
			r.facts.content = r.filled() || r.facts.content
		default:
			r.skip()
		}
	}
}

func (r *reader) usage() {
	for k := r.object(); k != nil; k = r.member() {
		r.facts.usage = true
		switch string(k) {
		case "prompt_tokens", "input_tokens", "prompttokencount", "total_input_tokens":
			r.tally(&r.input[0])
		case "cache_creation_input_tokens":
			r.tallyCache(&r.input[1])
		case "cache_read_input_tokens":
			r.tallyCache(&r.input[2])
		case "tooluseprompttokencount":
			r.tally(&r.input[1])
		case "completion_tokens", "output_tokens", "candidatestokencount", "total_output_tokens":
			r.tally(&r.output[0])
		case "thoughtstokencount", "total_thought_tokens":
			r.tally(&r.output[1])
		default:
			r.skip()
		}
	}
}

func (r *reader) tally(part *int) {
	if n := r.count(); n >= 0 {
		*part = n
	}
}

// tallyCache counts cached input only for Anthropic: gateways that copy these
// keys into other dialects have them in the prompt's count already.
func (r *reader) tallyCache(part *int) {
	if r.dialect == Anthropic {
		r.tally(part)
	} else {
		r.skip()
	}
}
