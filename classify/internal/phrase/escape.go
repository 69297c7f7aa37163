package phrase

import (
	"strconv"
	"unicode/utf8"
)

// decode returns the character at i and where it ends, undoing any depth of escapes.
func (l *lexer) decode(i int) (r rune, end int) {
	if c := l.s[i]; c >= utf8.RuneSelf {
		r, size := utf8.DecodeRuneInString(l.s[i:])
		return r, i + size
	} else if c != '\\' {
		return rune(c), i + 1
	}
	i = l.pastSlashes(i)
	switch c := l.at(i); c {
	case 'n', 'r', 't':
		return '\n', i + 1
	case '"', '\'':
		return rune(c), i + 1
	case 'u':
		if n, ok := l.hex(i+1, 4); ok {
			return rune(n), i + 5
		}
	case 'x': // Python prints the UTF-8 of a bytes value one escape a byte
		var buf [utf8.UTFMax]byte
		n := 0
		for end = i; !utf8.FullRune(buf[:n]) && l.at(i) == 'x'; n++ {
			b, ok := l.hex(i+1, 2)
			if !ok {
				break
			}
			buf[n], end = byte(b), i+3
			i = l.pastSlashes(end)
		}
		r, _ = utf8.DecodeRune(buf[:n])
		return r, end
	}
	return ' ', i
}

func (l *lexer) pastSlashes(i int) int {
	for l.at(i) == '\\' {
		i++
	}
	return i
}

func (l *lexer) hex(i, digits int) (uint64, bool) {
	n, err := strconv.ParseUint(l.s[i:min(i+digits, len(l.s))], 16, 16)
	return n, err == nil && i+digits <= len(l.s)
}
