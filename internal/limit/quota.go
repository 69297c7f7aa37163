package limit

import "time"

// maxStretch is the most minutes for which one call can use up a quota.
const maxStretch = 10

// A quota is a limit that the user set. It counts in a sliding minute, which
// every kind of provider accepts. A token bucket would not do: a full one lets
// twice the limit through in its first minute.
type quota struct {
	limit float64
	log   window
}

func (q *quota) delay(now time.Time, n, share float64) time.Duration {
	room := q.limit * share
	return q.log.delay(now, room-min(max(n, 1), room))
}

// take counts n from the given time, and returns when the charge lapses.
func (q *quota) take(at time.Time, n, share float64) time.Time {
	lapse := q.lapse(at, n, share)
	q.log.add(lapse, n, time.Minute)
	return lapse
}

// lapse makes a call that is worth several minutes count for as many.
func (q *quota) lapse(at time.Time, n, share float64) time.Time {
	minutes := min(max(n/(q.limit*share), 1), maxStretch)
	return at.Add(time.Duration(minutes * float64(time.Minute)))
}
