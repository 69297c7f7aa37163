package classify

// A Class says why a call failed, and so whether another try could help.
// Its value is its name on the wire and never changes. A name that this
// version does not know behaves as [Unknown].
type Class string

// The classes.
const (
	Transient        Class = "transient"         // the same request may work on the same target soon
	Unknown          Class = "unknown"           // the error gives no basis for a class
	QuotaExhausted   Class = "quota_exhausted"   // credit, or an hourly or longer allowance, is spent
	AuthFailure      Class = "auth_failure"      // the key is missing or wrong, or the account is barred
	ModelUnavailable Class = "model_unavailable" // the model is unknown, retired or not enabled for this key
	ContextOverflow  Class = "context_overflow"  // the request is too large for this model or tier
	BudgetExceeded   Class = "budget_exceeded"   // a spending cap that the user set is reached
	ToolNotFound     Class = "tool_not_found"    // no tool has that name
	ExecutionFailed  Class = "execution_failed"  // the tool or function ran and reported a failure
	InvalidRequest   Class = "invalid_request"   // the request is wrong and will fail the same way again
	ContentBlocked   Class = "content_blocked"   // a safety filter refused it
	Cancelled        Class = "cancelled"         // the caller gave up
	Denied           Class = "denied"            // a rule or a person did not allow the call
	SecurityStop     Class = "security_stop"     // the tool gate stopped the call; no text or reply yields this
)

// A Lane says how an application should treat a failure.
type Lane string

// The lanes.
const (
	LaneRetriable    Lane = "retriable"     // the same call may be made again later
	LaneExplainable  Lane = "explainable"   // show the message; something must change or be checked first
	LaneSecurityStop Lane = "security_stop" // end the run, and let no model work around it
)

// A Retrier says who may make a failed call again.
type Retrier string

// The retriers.
const (
	RetryAutomatic Retrier = "automatic" // a program, unattended
	RetryUser      Retrier = "user"      // a person, having fixed or checked something
	RetryNobody    Retrier = "nobody"    // not this call as it stands
)

// traits is everything that a class decides.
type traits struct {
	retry, changeKey, skipModel bool

	who     Retrier
	kind    string // what was observed, unless a rule says more
	message string
}

// traits is the one place where a class is decided. The switch has no default,
// so the linter refuses a new class until it has a case.
func (c Class) traits() (t traits, known bool) {
	switch c {
	case Transient:
		return traits{retry: true, who: RetryAutomatic, kind: kindUnavailable,
			message: "The service is temporarily unavailable. Try again shortly."}, true
	case Unknown:
		return traits{retry: true, who: RetryUser, kind: "unknown",
			message: "The request failed for an unrecognized reason."}, true
	case QuotaExhausted:
		return traits{changeKey: true, skipModel: true, who: RetryUser, kind: "quota_exhausted",
			message: "The account's credit or usage allowance is spent."}, true
	case AuthFailure:
		return traits{changeKey: true, skipModel: true, who: RetryUser, kind: "auth_failure",
			message: "The service refused the credentials or the account."}, true
	case ModelUnavailable:
		return traits{skipModel: true, who: RetryUser, kind: "model_unavailable",
			message: "The requested model is not available."}, true
	case ContextOverflow:
		return traits{who: RetryUser, kind: "context_overflow",
			message: "The request is too large for the model. Shorten it and try again."}, true
	case BudgetExceeded:
		return traits{skipModel: true, who: RetryUser, kind: "budget_exceeded",
			message: "A spending limit has been reached."}, true
	case ToolNotFound:
		return traits{who: RetryNobody, kind: "tool_not_found",
			message: "The requested tool does not exist."}, true
	case ExecutionFailed:
		return traits{who: RetryUser, kind: "execution_failed",
			message: "The operation ran and reported a failure."}, true
	case InvalidRequest:
		return traits{who: RetryNobody, kind: "invalid_request",
			message: "The request is not valid and would fail the same way again."}, true
	case ContentBlocked:
		return traits{who: RetryNobody, kind: "content_blocked",
			message: "A safety filter refused the content."}, true
	case Cancelled:
		return traits{who: RetryUser, kind: "cancelled",
			message: "The request was cancelled."}, true
	case Denied:
		return traits{who: RetryNobody, kind: "denied",
			message: "The operation was not allowed."}, true
	case SecurityStop:
		return traits{who: RetryNobody, kind: "security_stop",
			message: "The operation was stopped for security reasons."}, true
	}
	t, _ = Unknown.traits()
	return t, false
}

func (c Class) known() bool {
	_, known := c.traits()
	return known
}

// RetryHelps reports whether trying the same model again could succeed.
// Whether that is allowed depends on the [Outcome] and the call's safety.
func (c Class) RetryHelps() bool {
	t, _ := c.traits()
	return t.retry
}

// NeedsOtherKey reports whether only another key or provider could succeed.
func (c Class) NeedsOtherKey() bool {
	t, _ := c.traits()
	return t.changeKey
}

// SkipsModel reports whether later calls should pass over the same model.
func (c Class) SkipsModel() bool {
	t, _ := c.traits()
	return t.skipModel
}

// Values of fault.Detail.Kind that say more than the class.
const (
	kindTimeout     = "timeout"
	kindRateLimited = "rate_limited"
	kindTransport   = "transport_error"
	kindUnavailable = "unavailable"
)
