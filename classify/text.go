package classify

// Error says what happened.
func (f *Failure) Error() string {
	o := f.safe().origin
	text := o.text
	if text == "" && o.cause != nil {
		text = o.cause.Error()
	}
	return f.redact("backstop: " + string(f.Class()) + ": " + text)
}
