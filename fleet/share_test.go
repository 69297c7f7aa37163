package fleet

import (
	"math/rand/v2"
	"testing"
)

func TestSharesNeverAddUpToMoreThanTheLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		loads, all := make([]load, 1+random.IntN(50)), load{}
		for i := range loads {
			loads[i] = load{float64(random.IntN(3) * random.IntN(1000)), random.Float64() * 2.4 / float64(len(loads))}
			all = load{all.demand + loads[i].demand, all.used + loads[i].used}
		}
		c := census{reporting: len(loads), live: len(loads) + random.IntN(2)}
		for _, set := range []bool{false, true} {
			sum := float64(c.live-c.reporting) / float64(c.live)
			for _, mine := range loads {
				sum += share(mine, all, c, set)
			}
			if sum > 1+1e-9 || !set && sum < 1-1e-9 {
				t.Fatalf("the shares of %v add up to %v (set: %v)", loads, sum, set)
			}
		}
	}
}

func TestASetLimitFollowsDemandOnlyAsItIsFreed(t *testing.T) {
	four := census{reporting: 4, live: 4}
	for name, c := range map[string]struct {
		mine, all   load
		least, most float64
	}{
		"the only busy instance gets nearly all":   {load{100, 0.97}, load{100, 0.97}, 0.97, 1},
		"what another has used is not given again": {load{100, 0}, load{100, 1}, 0, 0},
		"a hog makes room for new demand":          {load{100, 1}, load{200, 1}, 0.45, 0.5},
		"a pause costs nothing under the limit":    {load{0, 0.15}, load{5, 0.6}, 0.17, 0.2},
	} {
		if got := share(c.mine, c.all, four, true); got < c.least || got > c.most {
			t.Errorf("%s: the share is %v, want %v to %v", name, got, c.least, c.most)
		}
	}
}
