// Package phrase finds any of thousands of phrases in a text, in time linear
// in the text and nearly independent of the number of phrases.
//
// A text is read once into words, so that letter case, plurals, quoting and
// the spelling of names make no difference: "RateLimitError", "rate_limit_error"
// and "rate-limits error" are the same three words. Each word then ticks off
// the phrases that need it, and only a phrase with every step ticked is tried.
//
// A list of phrases is separated by commas or lines. In a phrase:
//
//	a b      b follows a
//	a ~ b    b follows within a few words of the same sentence
//	a & b    both occur, anywhere
//	a|b_c    a, or b followed by c
//	#        any number
//	NAME     the alternatives given that name in [NewSet]
//	!a b     the list does not match a text that holds this phrase
package phrase

import (
	"slices"
	"strings"
)

// A gap spans at most this many spaces, and this many tokens.
const gapSpaces, gapTokens = 7, 40

const anyNumber Word = 1

// A Set is the phrases that are looked for together.
// Once every list is added it is safe for concurrent use.
type Set struct {
	names   map[string]string
	steps   map[string]choice // each distinct step, compiled once
	phrases []compiled
	needs   map[Word][]need
	lists   int
}

// A List is one list of phrases in a Set.
type List struct{ id, from, to int }

type compiled struct {
	parts [][]step // what & separates
	all   uint16   // a bit for each step
	list  int32
	veto  bool
}

type step struct {
	choice
	gap bool // a gap may come before it
}

type choice struct {
	alternatives [][]Word
	first        uint64 // a Bloom filter of their first words
}

// A need says that a word can satisfy one step of one phrase.
type need struct{ phrase, step uint16 }

// NewSet returns an empty set whose phrases may use these names.
func NewSet(names map[string]string) *Set {
	return &Set{names: names, steps: map[string]choice{}, needs: map[Word][]need{}}
}

// Add compiles a list. Lists are constants, so it panics on a malformed one.
func (s *Set) Add(list string) List {
	l := List{id: s.lists, from: len(s.phrases)}
	for text := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if text = strings.TrimSpace(text); text != "" {
			s.add(text)
		}
	}
	s.lists++
	l.to = len(s.phrases)
	return l
}

func (s *Set) add(text string) {
	p := compiled{list: int32(s.lists)}
	text, p.veto = strings.CutPrefix(text, "!")
	bit := uint16(1)
	for part := range strings.SplitSeq(text, "&") {
		var steps []step
		gap := false
		for field := range strings.FieldsSeq(part) {
			if field == "~" {
				gap = true
				continue
			}
			if bit == 0 {
				panic("phrase: too many steps in " + text)
			}
			c := s.choice(field)
			for _, words := range c.alternatives {
				// The last word is the rarer one in "not found" and "too long".
				w, n := words[len(words)-1], need{uint16(len(s.phrases)), bit}
				if known := s.needs[w]; len(known) == 0 || known[len(known)-1] != n {
					s.needs[w] = append(known, n)
				}
			}
			steps, gap = append(steps, step{c, gap}), false
			p.all |= bit
			bit <<= 1
		}
		p.parts = append(p.parts, steps)
	}
	s.phrases = append(s.phrases, p)
}

func (s *Set) choice(field string) choice {
	c, ok := s.steps[field]
	if ok {
		return c
	}
	for text := range strings.SplitSeq(field, "|") {
		if named, ok := s.names[text]; ok {
			c.alternatives = append(c.alternatives, s.choice(named).alternatives...)
			continue
		}
		if text == "" || isUpper(text[0]) {
			panic("phrase: unknown name in " + field)
		}
		words := []Word{anyNumber}
		if text != "#" {
			words = Words(text)
		}
		c.alternatives = append(c.alternatives, words)
	}
	for _, words := range c.alternatives {
		c.first |= bloom(words[0])
	}
	s.steps[field] = c
	return c
}

func bloom(w Word) uint64 { return 1 << (w & 63) }

// Words returns the words of a short text.
func Words(text string) []Word {
	l := lexer{s: text, all: true}
	l.run()
	return Text{Tokens: l.tokens}.Words(Span{0, len(l.tokens)})
}

// A Span is the tokens from From up to but not including To.
type Span struct{ From, To int }

// A Text is a text read into tokens. Its zero value is empty, and it can be
// used again after Reset.
type Text struct {
	Tokens []Token

	ticked []uint16 // by phrase, the steps whose words occur
	likely []bool   // by list, whether a phrase has all its steps ticked
}

// Reset empties t.
func (t *Text) Reset() { t.Tokens = t.Tokens[:0] }

// Append reads s as a new sentence, without its links and markup.
func (t *Text) Append(s string) {
	l := lexer{s: s, tokens: t.Tokens}
	l.run()
	t.Tokens = l.tokens
}

// Head returns the first n tokens of an indexed text.
func (t Text) Head(n int) Text {
	t.Tokens = t.Tokens[:n]
	return t
}

// Words returns the words of a span.
func (t Text) Words(at Span) []Word {
	words := make([]Word, 0, at.To-at.From)
	for _, token := range t.Tokens[at.From:at.To] {
		words = append(words, token.Word)
	}
	return words
}

// Index prepares t for Find.
func (s *Set) Index(t *Text) {
	t.ticked = append(t.ticked[:0], make([]uint16, len(s.phrases))...)
	t.likely = append(t.likely[:0], make([]bool, s.lists)...)
	tick := func(w Word) {
		for _, n := range s.needs[w] {
			t.ticked[n.phrase] |= n.step
			if p := &s.phrases[n.phrase]; t.ticked[n.phrase] == p.all && !p.veto {
				t.likely[p.list] = true
			}
		}
	}
	var flags Flags
	for i := range t.Tokens {
		tick(t.Tokens[i].Word)
		flags |= t.Tokens[i].Flags
	}
	if flags&Number != 0 {
		tick(anyNumber)
	}
}

// Find returns where the first of the list's phrases to occur in t does so.
// For a phrase with several parts, that is where its first part is.
func (s *Set) Find(t *Text, l List) (at Span, found bool) {
	if !t.likely[l.id] {
		return Span{}, false
	}
	for i := l.from; i < l.to; i++ {
		p := &s.phrases[i]
		if t.ticked[i] != p.all || found && !p.veto {
			continue
		}
		if span, ok := p.find(t.Tokens); ok {
			if p.veto {
				return Span{}, false
			}
			at, found = span, true
		}
	}
	return at, found
}

func (p *compiled) find(tokens []Token) (first Span, ok bool) {
	for i, part := range p.parts {
		at, ok := findSteps(tokens, part)
		if !ok {
			return Span{}, false
		}
		if i == 0 {
			first = at
		}
	}
	return first, true
}

func findSteps(tokens []Token, steps []step) (Span, bool) {
	for i := range tokens {
		if steps[0].mayStart(&tokens[i]) {
			if end := match(tokens, i, steps); end > 0 {
				return Span{i, end}, true
			}
		}
	}
	return Span{}, false
}

func (c *choice) mayStart(t *Token) bool {
	return c.first&bloom(t.Word) != 0 || t.Flags&Number != 0
}

// match returns where steps end if they start at token i, or 0.
func match(tokens []Token, i int, steps []step) int {
	for _, words := range steps[0].alternatives {
		end := i + len(words)
		if end > len(tokens) || !spells(tokens[i:end], words) {
			continue
		}
		if len(steps) == 1 {
			return end
		}
		last := end
		if steps[1].gap {
			last += gapTokens
		}
		for j := end; j <= last && j < len(tokens); j++ {
			t := &tokens[j]
			if t.Is(Break) || j > end && t.place-tokens[end-1].place > gapSpaces {
				break
			}
			if steps[1].mayStart(t) {
				if end := match(tokens, j, steps[1:]); end > 0 {
					return end
				}
			}
		}
	}
	return 0
}

func spells(tokens []Token, words []Word) bool {
	for i, w := range words {
		if t := &tokens[i]; t.Word != w && (w != anyNumber || !t.Is(Number)) {
			return false
		}
	}
	return true
}

// Occurs reports whether any of the runs of words occurs in text, links and
// markup included. It reads text in pieces, so its memory is bounded.
func Occurs(text []byte, runs [][]Word) bool {
	const piece, overlap = 32 << 10, 2 << 10
	var tokens []Token
	for start := 0; start < len(text); start += piece {
		l := lexer{s: string(text[start:min(start+piece+overlap, len(text))]), tokens: tokens[:0], all: true}
		l.run()
		tokens = l.tokens
		for i := range tokens {
			if slices.ContainsFunc(runs, func(run []Word) bool {
				return len(run) > 0 && i+len(run) <= len(tokens) && spells(tokens[i:], run)
			}) {
				return true
			}
		}
	}
	return false
}
