// Package intern shares one value per key for as long as anyone holds it.
package intern

import (
	"maps"
	"sync"
	"weak"
)

// A Table never keeps a value alive, so its size follows that of its users.
// The zero Table is empty and safe for concurrent use.
type Table[K comparable, V any] struct {
	mu      sync.Mutex
	values  map[K]weak.Pointer[V]
	sweepAt int
}

// Get returns the live value for key, or the one that create makes.
func (t *Table[K, V]) Get(key K, create func() *V) *V {
	t.mu.Lock()
	defer t.mu.Unlock()
	if v := t.values[key].Value(); v != nil {
		return v
	}
	if t.values == nil {
		t.values = make(map[K]weak.Pointer[V])
	}
	if len(t.values) >= t.sweepAt {
		maps.DeleteFunc(t.values, func(_ K, p weak.Pointer[V]) bool { return p.Value() == nil })
		t.sweepAt = len(t.values) + len(t.values)/2 + 16
	}
	v := create()
	t.values[key] = weak.Make(v)
	return v
}
