package tool_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/backstop/backstop/tool"
)

func count(t *testing.T, s tool.Store, states ...tool.State) (n int) {
	for q := (tool.Query{States: states, Newest: true, Limit: 1000}); ; {
		page := must(s.List(t.Context(), q))
		if len(page) == 0 {
			return n
		}
		n, q.After = n+len(page), page[len(page)-1].ID
	}
}

func TestMemoryIsBoundedAndDropsNoUnsettledCall(t *testing.T) {
	store, b := new(tool.Memory), failing(errReset, errReset)
	box := newBox(t, tool.Config{Store: store})
	pay, other := add(t, box, payTool{Func: b.pay}), tool.WithScope(t.Context(), "other")
	refused(t.Context(), t, pay, tool.CodeStopped)
	must(box.Resolve(t.Context(), refused(other, t, pay, tool.CodeStopped).ID, tool.Succeeded, "ann"))
	for n := range 12_000 {
		must(pay(t.Context(), payment{Amount: int64(n % 5000)}))
	}
	if n := count(t, store); n > 10_000 {
		t.Errorf("%d records", n)
	}
	refused(t.Context(), t, pay, tool.CodeStopped)
	pays(other, t, pay, "")
	b.ran(t, 12_002)
}

func TestMemoryFullOfUnsettledCallsRefusesWrites(t *testing.T) {
	store, b := new(tool.Memory), failing()
	for n := range 10_000 {
		must(store.Insert(t.Context(), tool.Record{Key: tool.ID(n).String(), State: tool.Unknown}, 0))
	}
	box := newBox(t, tool.Config{Store: store})
	pay := add(t, box, payTool{Func: b.pay})
	refused(t.Context(), t, pay, tool.CodeFailed)
	must(box.Resolve(t.Context(), 1, tool.Failed, "ann"))
	if pays(t.Context(), t, pay, "receipt 1"); count(t, store, tool.Unknown) != 9_999 {
		t.Error("an unsettled call was dropped")
	}
}

func TestMemoryIsBoundedInBytes(t *testing.T) {
	store, big := new(tool.Memory), strings.Repeat("a", 1<<20)
	for n := range 200 {
		must(store.Insert(context.Background(), tool.Record{Key: tool.ID(n).String(), State: tool.Failed, Error: big}, 0))
	}
	if n := count(t, store); n > 128 || n < 100 {
		t.Errorf("%d records of 1 MiB", n)
	}
}

func TestMemoryIsNotKeptFullByWhatNobodyWaitsOn(t *testing.T) {
	for _, r := range []tool.Record{{State: tool.PendingApproval, Expires: time.Now()}, {State: tool.Succeeded, Unseen: true}} {
		store := new(tool.Memory)
		for n := range tool.ID(10_001) {
			if _, err := store.Insert(t.Context(), r, n); err != nil {
				t.Fatalf("%s: %v", r.State, err)
			}
		}
	}
}
