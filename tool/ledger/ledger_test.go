package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/backstop/backstop/tool"
)

// TestLedger covers what a Ledger promises beyond the conformance suite.
func TestLedger(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		for name, test := range map[string]func(*testing.T, string){
			"many open a new one at once":         manyOpenAtOnce,
			"existing creates nothing":            existingCreatesNothing,
			"an owner is alive until it closes":   ownerIsAliveUntilClosed,
			"close writes the seen marks":         closeWritesSeenMarks,
			"a cancelled write leaves no record":  cancelledWriteLeavesNoRecord,
			"prune keeps every unsettled call":    pruneKeepsUnsettledCalls,
			"prune never uncovers an older match": pruneNeverUncoversOlderMatch,
			"old records go as new ones come":     oldRecordsGoAsNewOnesCome,
		} {
			t.Run(name, func(t *testing.T) { test(t, s.place(t)) })
		}
	})
}

func manyOpenAtOnce(t *testing.T, where string) {
	ledgers := make([]*Ledger, 12)
	var wg sync.WaitGroup
	for i := range ledgers {
		wg.Go(func() {
			var err error
			if ledgers[i], err = Open(t.Context(), where); err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(func() { ledgers[i].Close() })
		})
	}
	if wg.Wait(); t.Failed() {
		return
	}
	for _, l := range ledgers {
		if alive, err := ledgers[0].Alive(t.Context(), l.Owner()); !alive {
			t.Errorf("an open ledger is not alive: %v", err)
		}
	}
}

func existingCreatesNothing(t *testing.T, where string) {
	for range 2 {
		if _, err := (Options{Existing: true}).Open(t.Context(), where); !errors.Is(err, ErrNotExist) {
			t.Fatalf("Open: %v", err)
		}
	}
	r := add(t, open(t, where), tool.Record{Key: "k"})
	l, err := Options{Existing: true}.Open(t.Context(), where)
	check(t, err)
	defer l.Close()
	wantStored(t, l, r)
}

func ownerIsAliveUntilClosed(t *testing.T, where string) {
	owner, asker := open(t, where), open(t, where)
	askAtOnce := func(want bool) {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range 10 {
					if alive, err := asker.Alive(t.Context(), owner.Owner()); alive != want || err != nil {
						t.Errorf("Alive = %v, %v; want %v", alive, err, want)
					}
				}
			})
		}
		wg.Wait()
	}
	askAtOnce(true)
	check(t, owner.Close())
	askAtOnce(false)
	check(t, owner.Close())
	if _, err := owner.Insert(t.Context(), tool.Record{Key: "k"}, 0); err == nil {
		t.Error("a closed ledger took a record")
	}
}

func closeWritesSeenMarks(t *testing.T, where string) {
	l := open(t, where)
	r := add(t, l, tool.Record{Key: "k", State: tool.Succeeded, Unseen: true})
	l.Seen(r.ID, r.Version)
	check(t, l.Close())
	l = open(t, where)
	if get(t, l, r.ID).Unseen {
		t.Error("the result is still unseen")
	}
	if n, err := l.Prune(t.Context(), time.Now()); n != 1 {
		t.Errorf("pruned %d, %v; a seen success is settled", n, err)
	}
}

func cancelledWriteLeavesNoRecord(t *testing.T, where string) {
	l := open(t, where)
	for i := range 150 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i)*100*time.Nanosecond)
		_, err := l.Insert(ctx, tool.Record{Key: fmt.Sprint(i)}, 0)
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		if _, found := l.Latest(t.Context(), fmt.Sprint(i), ""); (err == nil) != (found == nil) {
			t.Fatalf("Insert said %v, and Latest says %v", err, found)
		}
	}
}

func pruneKeepsUnsettledCalls(t *testing.T, where string) {
	l, old := open(t, where), time.Now().Add(-time.Hour)
	var kept []tool.ID
	var last tool.Record
	for _, state := range append([]tool.State{"a_later_state"}, tool.States()...) {
		for _, unseen := range []bool{true, false} {
			if last = add(t, l, tool.Record{Key: fmt.Sprint(state, unseen), State: state, Unseen: unseen, Updated: old}); !last.Settled() {
				kept = append(kept, last.ID)
			}
		}
	}
	last = add(t, l, tool.Record{Key: "k", State: tool.Failed, Updated: old})
	if n, err := l.Prune(t.Context(), old); n != 0 || err != nil {
		t.Errorf("pruned %d that are not older, %v", n, err)
	}
	n, err := l.Prune(t.Context(), time.Now())
	if got := ids(all(t, l, tool.Query{})); n != 12 || err != nil || !slices.Equal(got, kept) {
		t.Errorf("pruned %d, %v, and kept %v; want %v", n, err, got, kept)
	}
	if next := add(t, l, tool.Record{Key: "k"}); next.ID <= last.ID {
		t.Errorf("id %d came again", next.ID)
	}
}

func pruneNeverUncoversOlderMatch(t *testing.T, where string) {
	l, now := open(t, where), time.Now()
	// As a crash leaves it: were it kept, it would answer a call made months later.
	add(t, l, tool.Record{Key: "gone", State: tool.Succeeded, Unseen: true, Updated: now.Add(-3 * time.Hour)})
	add(t, l, tool.Record{Key: "gone", State: tool.Succeeded, Updated: now.Add(-3 * time.Hour)})
	add(t, l, tool.Record{Key: "k", State: tool.Failed, Updated: now.Add(-3 * time.Hour)})
	resolvedLate := add(t, l, tool.Record{Key: "k", State: tool.Failed, Updated: now})
	latest := add(t, l, tool.Record{Key: "k", State: tool.Succeeded, Updated: now.Add(-2 * time.Hour)})
	_, err := l.Prune(t.Context(), now.Add(-time.Hour))
	check(t, err)
	if got := ids(all(t, l, tool.Query{})); !slices.Equal(got, []tool.ID{resolvedLate.ID, latest.ID}) {
		t.Errorf("kept %v", got)
	}
}

func oldRecordsGoAsNewOnesCome(t *testing.T, where string) {
	const day = 24 * time.Hour
	for i, c := range []struct {
		keep, age time.Duration
		left      int
	}{{-1, 31 * day, pruneEvery}, {32 * day, 31 * day, 2 * pruneEvery}, {0, 29 * day, pruneEvery}} {
		l, err := Options{Keep: c.keep}.Open(t.Context(), where)
		check(t, err)
		for range pruneEvery {
			add(t, l, tool.Record{Key: fmt.Sprint(i), State: tool.Failed, Updated: time.Now().Add(-c.age)})
		}
		if left := len(all(t, l, tool.Query{})); left != c.left {
			t.Errorf("keeping for %v left %d, want %d", c.keep, left, c.left)
		}
		check(t, l.Close())
	}
}
