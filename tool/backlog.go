package tool

import (
	"context"
	"sync"
	"time"
)

// A backlog holds the writes that a store failed to take. They are tried again
// before the next call or listing, and from a timer for about a quarter of an
// hour. It is bounded by the calls that were in flight when the store failed,
// since no more can start.
type backlog struct {
	mu     sync.Mutex
	writes []func(context.Context) error
	timer  *time.Timer
	delay  time.Duration
}

func (l *backlog) add(write func(context.Context) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes, l.delay = append(l.writes, write), time.Second
	if l.timer == nil {
		l.timer = time.AfterFunc(l.delay, l.tick)
	}
}

func (l *backlog) tick() {
	l.flush(context.Background())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.delay *= 2; len(l.writes) == 0 || l.delay > 10*time.Minute {
		l.timer = nil
		return
	}
	l.timer.Reset(l.delay)
}

// flush makes the writes, until one fails.
func (l *backlog) flush(ctx context.Context) {
	l.mu.Lock()
	writes := l.writes
	l.writes = nil
	l.mu.Unlock()
	if len(writes) == 0 {
		return
	}
	ctx, cancel := writing(ctx)
	defer cancel()
	for len(writes) > 0 && writes[0](ctx) == nil {
		writes = writes[1:]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(writes) > 0 {
		// The one that failed goes last, so that it holds up no other.
		l.writes = append(append(l.writes, writes[1:]...), writes[0])
	}
}
