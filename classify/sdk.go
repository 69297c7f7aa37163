package classify

import (
	"cmp"
	"net/http"
	"reflect"
)

// The SDKs' error types share no interface, and importing them would move a
// user's SDK version, so their exported fields are read by name.

// fromSDK takes what an SDK's error knows about a reply, and reports whether it is one.
func (e *evidence) fromSDK(err error) bool {
	v := structIn(err)
	if !v.IsValid() {
		return false
	}
	status := cmp.Or(field[int](v, "StatusCode"), field[int](v, "HTTPStatusCode"))
	if r := responseIn(err); r != nil { //nolint:bodyclose // the SDK has read and closed it
		status, e.header = cmp.Or(status, r.StatusCode), r.Header
	}
	switch code, name := field[int](v, "Code"), field[string](v, "Status"); {
	case status >= http.StatusOK && status <= 599:
		e.status = status
	case code >= http.StatusBadRequest && code <= 599 && name != "":
		// genai copies its code from the body, even in mid-stream, so it proves nothing.
		e.hint = code
	default:
		return false
	}
	if raw, ok := err.(interface{ RawJSON() string }); ok {
		e.text = raw.RawJSON()
	}
	e.text = cmp.Or(e.text, string(field[[]byte](v, "Body")), field[string](v, "Body"))
	for _, name := range []string{"Code", "Type", "Status"} {
		e.addCode(field[string](v, name))
	}
	return true
}

// responseIn returns the response that an SDK's error keeps, or nil.
func responseIn(err error) *http.Response {
	v := structIn(err)
	if !v.IsValid() {
		return nil
	}
	return cmp.Or(field[*http.Response](v, "Response"), field[*http.Response](v, "RawResponse"))
}

// structIn returns the struct that err is or points to, or the zero Value.
func structIn(err error) reflect.Value {
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct {
		return v
	}
	return reflect.Value{}
}

// field returns the exported field of that name if it holds a T, else the zero T.
func field[T int | string | []byte | *http.Response](v reflect.Value, name string) (value T) {
	if f, ok := v.Type().FieldByName(name); ok {
		if v, err := v.FieldByIndexErr(f.Index); err == nil && v.CanInterface() {
			value, _ = reflect.TypeAssert[T](v)
		}
	}
	return value
}
