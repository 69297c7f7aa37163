package tool

// A Kind is what was observed of a failed call. Its value never changes.
type Kind string
