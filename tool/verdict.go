package tool

import (
	"cmp"
	"slices"
)

// A Verdict is what a system of record says became of a call. The zero value
// is [CannotTell].
type Verdict uint8

// The verdicts.
const (
	CannotTell            Verdict = iota // the system has no answer, or none yet
	ConfirmedSuccess                     // it took effect
	GenuineFailure                       // it ran and failed
	ConfirmedCancellation                // it was cancelled
	ProvedNotRun                         // it did not run, and can no longer start
)

func (v Verdict) String() string {
	names := [...]string{"cannot_tell", "confirmed_success", "genuine_failure", "confirmed_cancellation", "proved_not_run"}
	return names[v.known()]
}

// MarshalText implements encoding.TextMarshaler.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

func (v Verdict) known() Verdict {
	if v > ProvedNotRun {
		return CannotTell
	}
	return v
}

// A Finding is a reconciler's answer.
type Finding[Out any] struct {
	Verdict Verdict
	Result  Out    // of a confirmed success
	Hint    string // shown to people and to the model; nothing is decided on it
}

// Evidence is one row of a system of record. It holds no text and no time, so
// neither can sway a verdict.
type Evidence struct {
	ID      int64 // larger for a later row
	Verdict Verdict
}

// Latest returns the verdict of the row with the largest id. With no row, or
// with rows that share that id and disagree, it is [CannotTell].
func Latest(rows ...Evidence) Verdict {
	if len(rows) == 0 {
		return CannotTell
	}
	last := slices.MaxFunc(rows, func(a, b Evidence) int { return cmp.Compare(a.ID, b.ID) })
	if slices.ContainsFunc(rows, func(e Evidence) bool { return e.ID == last.ID && e != last }) {
		return CannotTell
	}
	return last.Verdict.known()
}

// Overall returns the verdict on several calls. A genuine failure outranks
// cannot-tell, which outranks a cancellation, which outranks the clean ones:
// a success, and then not having run. With no call it is [CannotTell].
func Overall(verdicts ...Verdict) Verdict {
	for _, v := range []Verdict{GenuineFailure, CannotTell, ConfirmedCancellation, ConfirmedSuccess, ProvedNotRun} {
		if slices.ContainsFunc(verdicts, func(w Verdict) bool { return w.known() == v }) {
			return v
		}
	}
	return CannotTell
}
