package limit

import (
	"slices"
	"time"
)

const (
	slots = 120  // charges that lapse within one such part of a period share an entry
	dust  = 1e-9 // rounding error in a sum of charges
)

// A window is a log of charges, each of which counts until it lapses.
type window struct {
	charges []charge // by lapse
	total   float64
}

type charge struct {
	lapse  time.Time
	amount float64
}

// find returns the index of the first charge that lapses at t or later.
func (w *window) find(t time.Time) int {
	if n := len(w.charges); n == 0 || w.charges[n-1].lapse.Before(t) {
		return n
	}
	i, _ := slices.BinarySearchFunc(w.charges, t, func(c charge, t time.Time) int { return c.lapse.Compare(t) })
	return i
}

// drop removes the charges that have lapsed, and returns them.
func (w *window) drop(now time.Time) (lapsed []charge) {
	n := 0
	for ; n < len(w.charges) && !w.charges[n].lapse.After(now); n++ {
		w.total -= w.charges[n].amount
	}
	lapsed, w.charges = w.charges[:n], w.charges[n:]
	if len(w.charges) == 0 {
		w.total = 0
	}
	return lapsed
}

// sum returns what is counted now.
func (w *window) sum(now time.Time) float64 {
	w.drop(now)
	return w.total
}

// after returns the sum of the charges that lapse at t or later.
func (w *window) after(t time.Time) (sum float64) {
	for _, c := range w.charges[w.find(t):] {
		sum += c.amount
	}
	return sum
}

// delay returns how long it takes until at most level is counted.
func (w *window) delay(now time.Time, level float64) (wait time.Duration) {
	excess := w.sum(now) - level
	for _, c := range w.charges {
		if excess <= dust {
			break
		}
		excess -= c.amount
		wait = c.lapse.Sub(now)
	}
	return wait
}

// add counts amount until lapse, or up to a slot longer.
func (w *window) add(lapse time.Time, amount float64, period time.Duration) {
	if amount <= 0 {
		return
	}
	w.total += amount
	slot := max(int64(period/slots), 1)
	near := func(i int) bool {
		return 0 <= i && i < len(w.charges) && w.charges[i].lapse.UnixNano()/slot == lapse.UnixNano()/slot
	}
	switch i := w.find(lapse); {
	case near(i):
		w.charges[i].amount += amount
	case near(i - 1):
		w.charges[i-1] = charge{lapse, w.charges[i-1].amount + amount}
	default:
		w.charges = slices.Insert(w.charges, i, charge{lapse, amount})
	}
}

// remove undoes an add, if that charge still counts, and returns how much went.
func (w *window) remove(now, lapse time.Time, amount float64) float64 {
	i := w.find(lapse)
	if i == len(w.charges) || !lapse.After(now) {
		return 0
	}
	amount = min(amount, w.charges[i].amount)
	w.charges[i].amount -= amount
	w.total -= amount
	return amount
}
