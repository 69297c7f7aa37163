package redact

// Holds reports whether text contains a secret that r was told of. What merely
// looks like one does not count.
func (r *Redactor) Holds(text string) bool { return len(r.find(text, nil)) > 0 }
