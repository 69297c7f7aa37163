package tool_test

import (
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"

	"github.com/backstop/backstop/tool"
)

func TestACallThatLosesARaceToAFastRivalDoesNotRun(t *testing.T) {
	for name, crashed := range map[string]bool{"for a new call": false, "for an unseen success": true} {
		t.Run(name, func(t *testing.T) {
			d, b := new(disk), failing()
			boot := func(p *process) payFunc { return add(t, newBox(t, tool.Config{Store: p}), payTool{Func: b.pay}) }
			if doomed := d.open("doomed"); crashed {
				pays(t.Context(), t, boot(doomed), "receipt 1")
				doomed.kill()
			}
			slow, rival := d.open("slow"), boot(d.open("rival"))
			slow.writing = func() { pays(id(t, "a"), t, rival, "receipt 1") }
			pay := boot(slow)
			pays(id(t, "b"), t, pay, "receipt 1")
			pays(id(t, "c"), t, pay, "receipt 2")
		})
	}
}

func TestARepeatRunsThoughItCrossesTheMarkOfTheLastDelivery(t *testing.T) {
	d, b := new(disk), failing()
	first, second := d.open("first"), d.open("second")
	pays(t.Context(), t, add(t, newBox(t, tool.Config{Store: first}), payTool{Func: b.pay}), "receipt 1")
	first.kill()
	second.writing = first.close
	pays(t.Context(), t, add(t, newBox(t, tool.Config{Store: second}), payTool{Func: b.pay}), "receipt 2")
}

func TestACallerThatLeavesDuringTheLastCommitHasNotSeenTheResult(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	p, b := new(disk).open("p"), failing()
	pay := add(t, newBox(t, tool.Config{Store: p}), payTool{Func: func(ctx context.Context, in payment) (string, error) {
		p.writing = leave
		return b.pay(ctx, in)
	}})
	pays(ctx, t, pay, "receipt 1")
	pays(t.Context(), t, pay, "receipt 1")
	pays(t.Context(), t, pay, "receipt 2")
}

func TestADeliveryTakenBackDuringAnOutageIsStillOwed(t *testing.T) {
	for _, endRecorded := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			p := new(disk).open("p")
			box := newBox(t, tool.Config{Store: p})
			a := adapter(t, box)
			r := tool.Request{Name: "send", Relayed: true, Func: func(context.Context, json.RawMessage) (json.RawMessage, error) {
				p.broken.Store(!endRecorded)
				return json.RawMessage(`1`), nil
			}}
			first := must(a.Call(t.Context(), r))
			p.broken.Store(true)
			if box.Delivered(t.Context(), first.ID, false) == nil {
				t.Error("a broken store gave no error")
			}
			p.broken.Store(false)
			if again := must(a.Call(t.Context(), r)); !again.Replayed {
				t.Errorf("end recorded %v: the call ran again", endRecorded)
			}
		})
	}
}
