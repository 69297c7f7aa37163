package provider

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/backstop/backstop/internal/loop"
	"github.com/backstop/backstop/internal/shared"
)

const (
	maxRecent = 10_000 // targets that no route names; callers choose their keys and models
	maxName   = 200    // bytes of a model's name that are kept
)

// A target is the health of one key and model, with what its replies are given.
type target struct {
	*loop.Target
	owner  *upstream // keeps an unconfigured origin's health alive
	header []string  // Backstop-Target
	host   string
	turn   atomic.Uint32 // on a model's first key: which of its keys goes first next
}

type targetID struct {
	group  *loop.Group
	digest fingerprint
	model  string
}

func (u *upstream) targetID(digest fingerprint, model string) targetID {
	return targetID{u.group, digest, shorten(model)}
}

// shorten bounds a name that a caller chose, keeping different names apart.
func shorten(name string) string {
	if len(name) <= maxName {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return strings.ToValidUTF8(name[:maxName/2], "") + "~" + hex.EncodeToString(sum[:8])
}

// printable makes a name that a caller chose fit for a header or a log line.
func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, shorten(name))
}

// recentTargets keeps the targets that no route names, dropping the least recently used.
type recentTargets struct {
	mu      sync.Mutex
	targets *simplelru.LRU[targetID, *target]
	adopt   atomic.Pointer[func(shared.Target)] // the fleet's
}

func (r *recentTargets) lock() *simplelru.LRU[targetID, *target] {
	r.mu.Lock()
	if r.targets == nil {
		r.targets, _ = simplelru.NewLRU[targetID, *target](maxRecent, nil) // fails only for a size below one
	}
	return r.targets
}

func (r *recentTargets) find(id targetID) *target {
	defer r.mu.Unlock()
	t, _ := r.lock().Get(id)
	return t
}

func (r *recentTargets) get(id targetID, create func(targetID) *target) *target {
	targets := r.lock()
	defer r.mu.Unlock()
	t, ok := targets.Get(id)
	if !ok {
		id.model = strings.Clone(id.model) // it may be a slice of a long URL
		t = create(id)
		r.announce(t)
		targets.Add(id, t)
	}
	return t
}

func (r *recentTargets) all() (all []*loop.Target) {
	defer r.mu.Unlock()
	for _, t := range r.lock().Values() {
		all = append(all, t.Target)
	}
	return all
}

// keep drops the targets that a new table has taken over or no longer has.
func (r *recentTargets) keep(table *table) {
	targets := r.lock()
	defer r.mu.Unlock()
	for _, id := range targets.Keys() {
		t, _ := targets.Peek(id)
		current := table.providers[t.owner.name]
		if table.routed[id] != nil || t.owner.doors != nil && (current == nil || current.group != id.group) {
			targets.Remove(id)
		}
	}
}
