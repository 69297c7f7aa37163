package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// An entrant is a client with a stage for each scenario.
type entrant struct {
	name   string
	stages []*stage
	stop   func()
}

func (e *entrant) close() {
	for _, s := range e.stages {
		s.primary.Close()
		s.backup.Close()
	}
	if e.stop != nil {
		e.stop()
	}
}

// warmUp shows that each route works, and pays for any first call.
func (e *entrant) warmUp(ctx context.Context) error {
	for _, s := range e.stages {
		var r request
		if r.text, r.err = s.ask(ctx, "warm up"); r.err != nil {
			return fmt.Errorf("%s: %w", s.name, r.err)
		} else if !r.served() {
			return fmt.Errorf("%s: got %q", s.name, r.text)
		}
	}
	return nil
}

// replayAll plays one scenario for every entrant at once, and shows its progress.
func replayAll(ctx context.Context, field []*entrant, scenario int, progress io.Writer, label string) {
	var replays sync.WaitGroup
	for _, e := range field {
		replays.Go(func() { e.stages[scenario].replay(ctx) })
	}
	done := make(chan struct{})
	go func() {
		replays.Wait()
		close(done)
	}()

	const width = 30
	s, start := field[0].stages[scenario], time.Now()
	for tick := time.Tick(time.Second); ; {
		filled := min(width, int(width*time.Since(start)/(s.lead()+s.fault+s.tail())))
		fmt.Fprintf(progress, "\r%-22s [%s%s]", label, strings.Repeat("#", filled), strings.Repeat(" ", width-filled))
		select {
		case <-tick:
		case <-done:
			fmt.Fprintln(progress)
			return
		}
	}
}
