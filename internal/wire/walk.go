package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
)

// MaxDepth is how many objects and arrays may enclose a value.
const MaxDepth = 512

var (
	// ErrTooDeep reports JSON nested beyond MaxDepth.
	ErrTooDeep = fmt.Errorf("JSON is nested more than %d levels deep", MaxDepth)

	errSyntax    = errors.New("malformed JSON")
	errTruncated = errors.New("JSON ends too soon")
)

// maxKey is longer than any key we act on.
const maxKey = 40

// A walker reads JSON once, from the front, checking its structure on the way:
//
//	for k := w.object(); k != nil; k = w.member() { /* consume one value */ }
//	for ok := w.array(); ok; ok = w.element() { /* consume one value */ }
//
// It rests on the first byte of the next value. A method that finds a value of
// another type consumes it and returns nothing. After an error every loop ends.
type walker struct {
	b      []byte
	i      int
	depth  int
	err    error
	errAt  int
	folded [maxKey]byte
}

func (w *walker) start(b []byte) {
	w.b, w.i, w.depth, w.err = b, spaceEnd(b, 0), 0, nil
}

// finish checks that nothing follows the value just read.
func (w *walker) finish() error {
	if i := spaceEnd(w.b, w.i); i < len(w.b) {
		w.fail(i, errSyntax)
	}
	return w.err
}

func (w *walker) fail(i int, err error) {
	if w.err == nil {
		if i >= len(w.b) {
			err = errTruncated
		}
		w.err, w.errAt = err, min(i, len(w.b))
	}
	w.i = len(w.b)
}

func (w *walker) peek() byte { return at(w.b, w.i) }

// skip consumes a value and returns it as written.
func (w *walker) skip() []byte {
	start := w.i
	var end int
	var ok bool
	switch w.peek() {
	case '"':
		end = stringEnd(w.b, start)
		ok = end <= len(w.b)
	case '{', '[':
		var err error
		if end, err = valueEnd(w.b, start, w.depth); err != nil {
			w.fail(end, err)
			return nil
		}
		ok = true
	default:
		end, ok = scalarEnd(w.b, start)
	}
	if !ok {
		w.fail(end, errSyntax)
		return nil
	}
	w.i = end
	return w.b[start:end]
}

// enter steps into a container that has something in it.
func (w *walker) enter(opener byte) bool {
	if w.peek() != opener || w.depth >= MaxDepth {
		w.skip()
		return false
	}
	if w.i = spaceEnd(w.b, w.i+1); w.peek() == closer(opener) {
		w.i++
		return false
	}
	w.depth++
	return true
}

// more steps over a comma, or out of the container.
func (w *walker) more(closer byte) bool {
	i := spaceEnd(w.b, w.i)
	switch at(w.b, i) {
	case ',':
		w.i = spaceEnd(w.b, i+1)
		return true
	case closer:
		w.i = i + 1
		w.depth--
	default:
		w.fail(i, errSyntax)
	}
	return false
}

func (w *walker) array() bool   { return w.enter('[') }
func (w *walker) element() bool { return w.more(']') }

func (w *walker) object() []byte {
	if !w.enter('{') {
		return nil
	}
	return w.key()
}

func (w *walker) member() []byte {
	if !w.more('}') {
		return nil
	}
	return w.key()
}

// key returns a key unescaped and in lower case, since servers written in Go
// match keys without regard to case. It is valid until the next key is read.
func (w *walker) key() []byte {
	b, i := w.b, w.i
	if at(b, i) != '"' {
		w.fail(i, errSyntax)
		return nil
	}
	end := lowerEnd(b, i+1)
	k := b[i+1 : end]
	if at(b, end) == '"' {
		end++
	} else {
		k = w.fold(w.text())
		end = w.i
	}
	if end = spaceEnd(b, end); at(b, end) != ':' {
		w.fail(end, errSyntax)
		return nil
	}
	w.i = spaceEnd(b, end+1)
	return k
}

// lowerEnd passes bytes from '_' to DEL, which need no decoding or folding. It
// may stop early near the end of b.
func lowerEnd(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		x := word(b, i)
		if m := (^(x + (0x80-'_')*ones) | x) & highs; m != 0 {
			return i + firstOf(m)
		}
	}
	return i
}

func (w *walker) fold(k []byte) []byte {
	if len(k) > maxKey {
		return k
	}
	for i, c := range k {
		if c >= utf8.RuneSelf {
			return bytes.ToLower(bytes.ToUpper(k)) // the long s and the kelvin sign fold to ASCII
		}
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		w.folded[i] = c
	}
	return w.folded[:len(k)]
}

// text returns a string's value, which may alias the input.
func (w *walker) text() []byte {
	start := w.i
	raw := w.skip()
	if at(raw, 0) != '"' {
		return nil
	}
	for _, c := range raw {
		if c == '\\' || c >= utf8.RuneSelf {
			var s string
			if json.Unmarshal(raw, &s) != nil {
				w.fail(start, errSyntax)
			}
			return []byte(s)
		}
	}
	return raw[1 : len(raw)-1]
}

// count returns a number that counts something, or -1.
func (w *walker) count() int {
	raw := w.skip()
	if at(raw, 0)-'0' > 9 {
		return -1
	}
	if len(raw) == 1 {
		return int(raw[0] - '0')
	}
	n, _ := strconv.ParseFloat(string(raw), 64) // well-formed, so at worst infinite
	return int(min(n, math.MaxInt32))
}

// flag reports whether a value is true.
func (w *walker) flag() bool { return at(w.skip(), 0) == 't' }

// filled reports whether a value is anything but null, false, zero or empty.
func (w *walker) filled() bool { return filled(w.skip()) }

func filled(raw []byte) bool {
	switch c := at(raw, 0); c {
	case 0, 'n', 'f':
		return false
	case '"':
		return len(raw) > len(`""`)
	case '{', '[':
		return at(raw, spaceEnd(raw, 1)) != closer(c)
	default:
		return string(raw) != "0"
	}
}

// since returns what has been consumed from start on.
func (w *walker) since(start int) []byte { return w.b[start:w.i] }
