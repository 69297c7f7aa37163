package provider

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// promote moves the first lane that matches to the front.
func promote(lanes []lane, match func(lane) bool) {
	if i := slices.IndexFunc(lanes, match); i > 0 {
		l := lanes[i]
		copy(lanes[1:i+1], lanes)
		lanes[0] = l
	}
}

// shuffle orders each rank's weighted targets so that each comes first in
// proportion to its weight. The rank's other targets follow as listed.
func shuffle(lanes []lane) {
	draws := map[*Target]float64{}
	for _, l := range lanes {
		if draws[l.step] = math.Inf(1); l.step.Weight > 0 {
			draws[l.step] = rand.ExpFloat64() / float64(l.step.Weight)
		}
	}
	slices.SortStableFunc(lanes, func(a, b lane) int {
		return cmp.Or(cmp.Compare(a.step.Rank, b.step.Rank), cmp.Compare(draws[a.step], draws[b.step]))
	})
}

// rotate gives each of a target's keys its turn at going first.
func rotate(lanes []lane) {
	for len(lanes) > 1 {
		n := 1
		for n < len(lanes) && lanes[n].step == lanes[0].step {
			n++
		}
		if keys := lanes[:n]; n > 1 {
			first := int((keys[0].turn.Add(1) - 1) % uint32(n))
			slices.Reverse(keys[:first])
			slices.Reverse(keys[first:])
			slices.Reverse(keys)
		}
		lanes = lanes[n:]
	}
}
