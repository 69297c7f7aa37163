package wire

// A place says what kind of object a value holds. Only the keys that a
// protocol defines are followed, so tool arguments, tool results and schemas
// are never mistaken for them.
type place uint8

const (
	inHistory place = iota // an item of input[], messages[] or contents[]
	inMessage              // a part of one
	inResult               // an object in place of content, perhaps the caller's own data
	inAudio                // a chat message's audio
)

// content reads a string, an item or a list of items, and returns the fewest
// tokens it can be.
func (in *inspector) content(p place) (tokens int) {
	switch in.peek() {
	case '"':
		return fewestTokens(in.skip())
	case '[':
		if p == inResult {
			p = inMessage
		}
		for ok := in.array(); ok; ok = in.element() {
			if in.peek() == '{' {
				tokens += in.item(p)
			} else {
				in.skip()
			}
		}
		return tokens
	default:
		return in.item(p)
	}
}

func (in *inspector) item(p place) (tokens int) {
	var typed, hasRole, hasID, tied, unread bool
	for k := in.object(); k != nil; k = in.member() {
		switch string(k) {
		case "role":
			// Chat templates strip the reasoning out of a model's earlier turns.
			role := in.skip()
			hasRole, unread = true, unread || string(role) != `"user"` && string(role) != `"system"` &&
				string(role) != `"tool"` && string(role) != `"developer"`
		case "content", "output":
			tokens = in.content(inResult)
		case "text", "parts":
			tokens = in.content(inMessage)
		case "type":
			kind := in.text()
			typed = typed || len(kind) > 0
			switch string(kind) {
			case "mcp_approval_response":
				in.hostIf(true)
			case "item_reference", "container_upload":
				tied = true
			case "compaction":
				in.shortened = true
			case "reasoning", "thought":
				unread = true
			}
		case "id":
			hasID = in.filled() || hasID
		case "file_id", "container_id", "encrypted_content", "encrypted_index", "encrypted_stdout",
			"fileuri", "file_uri", "thoughtsignature", "thought_signature":
			tied = in.blob() || tied
		case "signature", "uri":
			// Only Gemini's tie. Anthropic drops a thinking block that is not its own.
			tied = in.blob() && in.endpoint.Dialect == Gemini || tied
		case "source", "file", "annotations", "citations", "results", "environment", "image_url", "input_audio", "video_url",
			"filedata", "file_data", "inlinedata", "inline_data", "functionresponse", "function_response":
			if in.peek() == '"' {
				in.blob()
			} else {
				in.content(inMessage)
			}
		case "audio":
			in.item(inAudio)
		case "data", "url", "images":
			in.blobs()
		case "tools":
			if p == inResult {
				in.skip()
			} else {
				in.tools()
			}
		case "tool":
			if p == inResult || in.peek() != '{' {
				in.skip()
			} else {
				in.tool()
			}
		default:
			in.skip()
		}
	}
	in.pinIf(tied && (typed || p != inResult))
	// An item reference may leave out its type.
	in.pinIf(hasID && (p == inAudio || p == inHistory && !typed && !hasRole))
	if unread {
		return 0
	}
	return tokens
}
