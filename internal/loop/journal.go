package loop

import (
	"slices"
	"sync"
	"time"

	"github.com/backstop/backstop/classify"
)

const journalSize = 50

// An Entry is a call that did not simply work.
type Entry struct {
	Time               time.Time
	Operation, Subject string
	Trail              []classify.Attempt
	Failure            *classify.Failure // nil if the call was rescued
	Cause              *classify.Failure // what a rescued call was rescued from; may be nil
}

// A Journal keeps the latest entries, for the status page.
type Journal struct {
	mu      sync.Mutex
	entries []Entry
	next    int
}

func (j *Journal) add(plan *Plan, trail []classify.Attempt, cause, f *classify.Failure) {
	e := Entry{time.Now(), plan.Operation, plan.Subject, trail, f, cause}
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.entries) < journalSize {
		j.entries = append(j.entries, e)
		return
	}
	j.entries[j.next] = e
	j.next = (j.next + 1) % journalSize
}

// Entries returns the entries, oldest first.
func (j *Journal) Entries() []Entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Concat(j.entries[j.next:], j.entries[:j.next])
}

// Latest returns the time of the newest entry, or zero if there is none.
func (j *Journal) Latest() time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.entries) == 0 {
		return time.Time{}
	}
	return j.entries[(j.next+len(j.entries)-1)%len(j.entries)].Time
}
