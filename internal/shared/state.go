// Package shared is where a transport, its fleet and the status page meet, so
// that none of them links another's dependencies.
package shared

// State is how one instance sees its fleet.
type State struct {
	// Connected says that sharing works now. Otherwise Problem says why not.
	Connected bool   `json:"connected"`
	Problem   string `json:"problem,omitempty"`

	// Instances counts the live ones when last heard, this one included.
	Instances int `json:"instances"`

	// Sent and Received count holds, recoveries and pins. Dropped counts those
	// that were not sent because too many were waiting.
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
	Dropped  int64 `json:"dropped"`
}
