package fleet_test

import (
	"testing"
	"time"

	"github.com/backstop/backstop/breaker"
	"github.com/backstop/backstop/provider/providertest"
	"github.com/backstop/backstop/resilience"
)

func TestAnInstanceThatFailsAloneDoesNotBenchTheTargetForAll(t *testing.T) {
	const probeAfter = 400 * time.Millisecond
	for name, fault := range map[string]providertest.Step{
		"its network is broken":  providertest.Drop(),
		"its address is refused": providertest.Raw(401, `{"error":{"code":"ip_not_authorized"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, resilience.Policy{Circuit: breaker.Settings{Hold: probeAfter, ProbeAfter: probeAfter, Failures: 1}})
			w.a.ScriptFunc(func(r providertest.Request) providertest.Step {
				if r.Header.Get("X-Sick") != "" {
					return fault
				}
				return providertest.OK()
			})
			sick, well := w.join(), w.join()
			failUntil := func(what string, ok func() bool) {
				t.Helper()
				eventually(t, what, func() bool { sick.ask("X-Sick", "1"); return ok() })
			}
			failUntil("the first report is believed", func() bool { return well.health().Status != breaker.Closed })
			failUntil("the other's own probe succeeds", func() bool { return well.ask() == "a/m" })
			failUntil("the recovery is sent", sick.received(1))

			late := w.join()
			for _, in := range []instance{well, late} {
				failUntil("more reports arrive", in.received(in.State().Received+1))
				if s := in.health(); s.Status != breaker.Closed {
					t.Errorf("a target that works is %+v", s)
				}
			}
		})
	}
}
