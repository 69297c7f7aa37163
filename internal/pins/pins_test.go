package pins

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

var here, there = Pin{Provider: "here"}, Pin{Provider: "there"}

func TestAPinExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		table.Put(Name("s"), here, time.Hour)
		time.Sleep(time.Hour - 1)
		if got, ok := table.Get(Name("s")); got != here || !ok {
			t.Errorf("got %v, %v just before its end", got, ok)
		}
		time.Sleep(time.Nanosecond)
		if _, ok := table.Get(Name("s")); ok {
			t.Error("it outlived its time")
		}
	})
}

func TestAFullTableDropsTheLeastRecentlyUsed(t *testing.T) {
	var table Table
	for i := range Size {
		table.Put(Name(strconv.Itoa(i)), here, time.Hour)
	}
	table.Get(Name("0"))
	table.Put(Name("one more"), here, time.Hour)
	_, used := table.Get(Name("0"))
	if _, unused := table.Get(Name("1")); !used || unused {
		t.Errorf("kept the used pin: %v; kept the unused one: %v", used, unused)
	}
}

func TestTheWatcherHearsOnlyOfNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		told := 0
		table.Watch(func(ID, Pin, time.Duration) { told++ })
		for i, step := range []struct {
			after time.Duration
			pin   Pin
			told  int
		}{{0, here, 1}, {time.Minute, here, 1}, {0, there, 2}, {16 * time.Minute, there, 3}} {
			time.Sleep(step.after)
			if table.Put(Name("s"), step.pin, time.Hour); told != step.told {
				t.Errorf("step %d: told %d times, want %d", i, told, step.told)
			}
		}
		if table.Learn(Name("s"), here, time.Hour); told != 3 {
			t.Error("what was learned from elsewhere was told again")
		}
	})
}

func TestNamesKeepTheirPartsApart(t *testing.T) {
	if Name("ab", "c") == Name("a", "bc") {
		t.Error("two conversations share a name")
	}
}
