package tool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// The bounds of a [Memory].
const (
	memoryRecords = 10_000
	memoryBytes   = 128 << 20
)

// Memory is a [Store] that ends with its process. The zero value is ready.
//
// It holds up to 10,000 records and 128 MiB. Past that it drops the oldest
// settled ones, and if there is none it refuses new calls.
type Memory struct {
	mu      sync.Mutex
	records []*Record // by ID
	byKey   map[string][]*Record
	last    ID
	bytes   int
}

// Latest implements [Store].
func (m *Memory) Latest(_ context.Context, key, callID string) (Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range slices.Backward(m.byKey[key]) {
		if callID == "" || r.CallID == callID || r.LaterCallID == callID {
			return r.clone(), nil
		}
	}
	return Record{}, ErrNotFound
}

// Insert implements [Store].
func (m *Memory) Insert(_ context.Context, r Record, after ID) (ID, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var latest ID
	if same := m.byKey[r.Key]; len(same) > 0 {
		latest = same[len(same)-1].ID
	}
	if latest != after {
		return 0, ErrConflict
	}
	if len(m.records) >= memoryRecords || m.bytes+r.size() > memoryBytes {
		m.prune(r.size())
	}
	if len(m.records) >= memoryRecords || m.bytes+r.size() > memoryBytes {
		return 0, fmt.Errorf("the memory store is full of %d unsettled calls; decide or resolve some", len(m.records))
	}
	if m.byKey == nil {
		m.byKey = map[string][]*Record{}
	}
	m.last++
	r = r.clone()
	r.ID, r.Version = m.last, 1
	m.records, m.byKey[r.Key] = append(m.records, &r), append(m.byKey[r.Key], &r)
	m.bytes += r.size()
	return r.ID, nil
}

// prune drops settled records, oldest first, until a tenth of the room is free,
// so that its cost is spread over many calls.
func (m *Memory) prune(need int) {
	count, now := len(m.records), time.Now()
	dropped, touched := map[*Record]bool{}, map[string]bool{}
	m.records = slices.DeleteFunc(m.records, func(r *Record) bool {
		if count <= memoryRecords/10*9 && m.bytes+need <= memoryBytes/10*9 || !m.spent(r, now) {
			return false
		}
		count, m.bytes, dropped[r], touched[r.Key] = count-1, m.bytes-r.size(), true, true
		return true
	})
	for key := range touched {
		if m.byKey[key] = slices.DeleteFunc(m.byKey[key], func(r *Record) bool { return dropped[r] }); len(m.byKey[key]) == 0 {
			delete(m.byKey, key)
		}
	}
}

// spent reports whether nothing waits on r. An approval that has run out counts,
// though nobody has looked at it since.
func (m *Memory) spent(r *Record, now time.Time) bool {
	same := m.byKey[r.Key]
	return r.Settled() || !r.State.Open() && r != same[len(same)-1] ||
		(r.State == PendingApproval || r.State == Approved) && now.After(r.Expires)
}

// Update implements [Store].
func (m *Memory) Update(_ context.Context, r Record) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, ok := m.find(r.ID)
	if !ok || m.records[i].Version != r.Version {
		return ErrConflict
	}
	r.Version++
	m.bytes += r.size() - m.records[i].size()
	*m.records[i] = r.clone()
	return nil
}

// Get implements [Store].
func (m *Memory) Get(_ context.Context, id ID) (Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i, ok := m.find(id); ok {
		return m.records[i].clone(), nil
	}
	return Record{}, ErrNotFound
}

// List implements [Store].
func (m *Memory) List(_ context.Context, q Query) ([]Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, found := m.find(q.After)
	step := 1
	switch {
	case q.Newest && q.After == 0:
		i, step = len(m.records)-1, -1
	case q.Newest:
		i, step = i-1, -1
	case found:
		i++
	}
	var page []Record
	for ; i >= 0 && i < len(m.records) && len(page) < q.PageSize(); i += step {
		if r := m.records[i]; len(q.States) == 0 || slices.Contains(q.States, r.State) {
			page = append(page, r.clone())
		}
	}
	return page, nil
}

// Seen implements [Store].
func (m *Memory) Seen(id ID, version int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i, ok := m.find(id); ok && m.records[i].Version == version {
		m.records[i].Unseen = false
		m.records[i].Version++
	}
}

// Owner implements [Store].
func (m *Memory) Owner() string { return "memory" }

// Alive implements [Store].
func (m *Memory) Alive(_ context.Context, owner string) (bool, error) { return owner == m.Owner(), nil }

// Lease implements [Store].
func (m *Memory) Lease() time.Duration { return 0 }

func (m *Memory) find(id ID) (int, bool) {
	return slices.BinarySearchFunc(m.records, id, func(r *Record, id ID) int { return cmp.Compare(r.ID, id) })
}

func (r *Record) clone() Record {
	c := *r
	c.Arguments, c.Result, c.Backups = slices.Clone(r.Arguments), slices.Clone(r.Result), slices.Clone(r.Backups)
	return c
}

func (r *Record) size() int { return len(r.Arguments) + len(r.Result) + len(r.Error) + len(r.Hint) }
