package wire

import (
	"bytes"
	"math/bits"
)

const (
	bytesPerToken = 4
	mediaTokens   = 1000 // about what an image costs, whatever its size in base64
)

// fewestTokens returns a count that no tokenizer comes under for the text of a
// JSON string. Length alone proves nothing, since one token can be hundreds of
// spaces or dashes. But a space before a lower-case letter starts a word, and
// so a token. Only a quarter of the text is looked at, which is quick and
// leaves room for tokenizers that join a few words.
func fewestTokens(raw []byte) (n int) {
	const stride = 32
	for ; len(raw) >= stride; raw = raw[stride:] {
		w := word(raw, 0)
		lower := (w << 1) & (w << 2) &^ w // high bit set for 0x60 to 0x7f
		n += bits.OnesCount64(matches(w, ' ') & (lower >> 8))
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
