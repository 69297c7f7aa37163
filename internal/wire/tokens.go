package wire

import "bytes"

const (
	bytesPerToken = 4
	mediaTokens   = 1000 // about what an image costs, whatever its size in base64
)

// fewestTokens returns a count that no tokenizer comes under for the text of a
// JSON string. Length alone proves nothing, since one token can be hundreds of
// spaces or dashes. But a space before a lower-case letter starts a word, and
// so a token. Only a sample is looked at, from a quarter of a short text to a
// sixteenth of a long one, which is quick and leaves room for tokenizers that
// join a few words.
func fewestTokens(raw []byte) (n int) {
	for i := 0; i < len(raw)-8; i += 32 + min(i>>10, 96) {
		w := word(raw, i)
		lower := (w << 1) & (w << 2) &^ w // high bit set for 0x60 to 0x7f
		starts := matches(w, ' ') & (lower >> 8)
		n += int(starts >> 7 * ones >> 56) // adds up the bytes
	}
	return n
}

// blob reads a value that may be base64, and reports whether it is filled.
func (in *inspector) blob() bool {
	const flat = mediaTokens * bytesPerToken
	raw := in.skip()
	if len(raw) > flat && bytes.IndexByte(raw[:flat/8], ' ') < 0 {
		in.media += len(raw) - flat
	}
	return filled(raw)
}

// blobs reads a blob or a list of them.
func (in *inspector) blobs() {
	if in.peek() != '[' {
		in.blob()
		return
	}
	for ok := in.array(); ok; ok = in.element() {
		in.blob()
	}
}
