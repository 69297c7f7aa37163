package classify

import (
	"encoding/json"

	"github.com/backstop/backstop/internal/fault"
)

type stored struct {
	Class   Class   `json:"class"`
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason"`
	Stopped bool    `json:"stopped"`
}

// MarshalJSON writes the stored form.
func (f *Failure) MarshalJSON() ([]byte, error) {
	return json.Marshal(stored{f.Class(), f.Outcome(), f.Reason(), f.Stopped()})
}

// UnmarshalJSON reads the stored form.
func (f *Failure) UnmarshalJSON(data []byte) error {
	var s stored
	err := json.Unmarshal(data, &s)
	*f = *newFailure(origin{class: s.Class}, s.Outcome, fault.Detail{Reason: s.Reason, Stopped: s.Stopped})
	return err
}
