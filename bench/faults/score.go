package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// A score sums up the requests that were sent while a fault lasted.
type score struct {
	requests, served, upstream int
	repeated                   int // effects that ran more than once
	falseFinishes              int // incomplete answers with no error
	midAnswer                  int // errors after part of the answer had been shown
	took                       []time.Duration
	recovery                   string
}

func scoreOf(stages ...*stage) (sum score) {
	for _, s := range stages {
		s.mu.Lock()
		sum.recovery = fmt.Sprintf("over %v", s.tail().Round(time.Second))
		for n, r := range slices.Backward(s.requests) {
			if r.sent >= s.fault && r.served() && strings.HasPrefix(r.text, "primary") {
				sum.recovery = fmt.Sprintf("%.1f s", (r.sent - s.fault).Seconds())
			}
			if r.sent < 0 || r.sent >= s.fault {
				continue
			}
			sum.requests++
			sum.upstream += s.sendings[n]
			switch {
			case s.effect && s.sendings[n] > 1: // paying twice is not being served
				sum.repeated++
			case r.served():
				sum.served++
				sum.took = append(sum.took, r.took)
			case r.err == nil:
				sum.falseFinishes++
			case r.text != "":
				sum.midAnswer++
			}
		}
		s.mu.Unlock()
	}
	if slices.Sort(sum.took); len(stages) > 1 {
		sum.recovery = ""
	}
	return sum
}

func (s score) share() float64 { return float64(s.served) / float64(s.requests) }

func (s score) percentile(p int) string {
	if len(s.took) == 0 {
		return ""
	}
	return fmt.Sprint(s.took[(len(s.took)-1)*p/100].Milliseconds())
}

// A line is every entrant's score in one scenario, or in several.
type line struct {
	name   string
	scores []score
}

func lines(field []*entrant) (all []line) {
	add := func(name string, include func(*stage) bool) {
		l := line{name: name}
		for _, e := range field {
			l.scores = append(l.scores, scoreOf(slices.DeleteFunc(slices.Clone(e.stages), func(s *stage) bool { return !include(s) })...))
		}
		all = append(all, l)
	}
	for _, s := range field[0].stages {
		add(s.name, func(other *stage) bool { return other.name == s.name })
	}
	add("all", func(*stage) bool { return true })
	return all
}

func writeTable(w io.Writer, field []*entrant) {
	fmt.Fprintln(w, "| Fault | Client | Served | p50 ms | p99 ms | Upstream calls | Back on primary | Repeated effects | False finishes | Errors mid-answer |")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, l := range lines(field) {
		for i, s := range l.scores {
			fmt.Fprintf(w, "| %s | %s | %.1f%% | %s | %s | %.2f | %s | %d | %d | %d |\n", l.name, field[i].name, 100*s.share(),
				s.percentile(50), s.percentile(99), float64(s.upstream)/float64(s.requests), s.recovery, s.repeated, s.falseFinishes, s.midAnswer)
			l.name = ""
		}
	}
}
