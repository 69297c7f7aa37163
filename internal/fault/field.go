package fault

import "strings"

// A FieldError is a setting that is wrong. Path holds its keys as a config
// file spells them, so that the file's reader can find the line.
type FieldError struct {
	Path    []string
	Problem string
}

func (e *FieldError) Error() string { return strings.Join(e.Path, ".") + ": " + e.Problem }

// Require returns a FieldError for the dotted path unless ok.
func Require(ok bool, path, problem string) error {
	if ok {
		return nil
	}
	return &FieldError{strings.Split(path, "."), problem}
}

// NotNegative requires a setting whose zero means its default to be zero or more.
func NotNegative[T ~int | ~int64](value T, path string) error {
	return Require(value >= 0, path, "must not be negative; leave it out for the default")
}
