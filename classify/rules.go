package classify

import "slices"

// builtInRules returns the rules in the order in which they are tried: what an
// error says precisely comes before its status, and its status before what it
// says loosely. Providers often send a precise message under the wrong status
// or a catch-all code, and seldom the reverse.
func builtInRules() []rule {
	return slices.Concat(
		certainRules(), budgetRules(), contentRules(), creditRules(), overflowRules(), limitRules(),
		accessRules(), requestRules(), outageRules(), statusRules(), looseRules(),
	)
}

// boilerplate is what SDKs and gateways put around every error. It is not read.
var boilerplate = []string{
	"invoke model", "received model group", "available model group", "no fallback model group", "original model group",
	"model returned the following", "credentials validation failed", "mid stream fallback",
}

// synonyms are the names that phrases use for sets of alternatives.
func synonyms() map[string]string {
	return map[string]string{
		"EXCEED":      "exceed|exceeded|exceeding|over|above|beyond|surpass|surpassed|gt|greater_than|larger_than|longer_than|more_than|bigger_than|higher_than",
		"MET":         "exceed|exceeded|exceeding|reach|reached|reaches|hit|crossed|exhausted|used_up|over|met",
		"SPENT":       "exhausted|depleted|used_up|spent|consumed|run_out|ran_out|insufficient|not_enough|not_sufficient|too_low|drained|is_low",
		"LACKS":       "insufficient|not_enough|not_have_enough|not_have_sufficient|out_of|exhausted|depleted|used_up|used_all|no_remaining|no_more|no_available",
		"MONEY":       "credit|balance|wallet|prepayment",
		"TOOBIG":      "too_long|too_large|too_big|too_lengthy|oversized",
		"INPUT":       "prompt|input|message|conversation|context|request|payload|body|text|history|query|content|document|sequence|entity|question|chat",
		"MAX":         "max|maximum|maximal",
		"WINDOW":      "context_length|context_window|context_size|context_limit|max_model_len|max_seq_len|sequence_length|model_length|n_ctx|num_ctx|max_context|maximum_context|context_token|kv_size|max_position_embedding|max_prompt_token",
		"OUTCAP":      "max_token|max_output_token|max_completion_token|max_new_token|maximum_token|max_tokens_to_sample|max_gen_len|max_token_count",
		"KEY":         "api_key|apikey|api_token|access_token|auth_token|access_key|subscription_key|bearer_token|security_token|credential|oauth_token|refresh_token|session_token|authentication_token|authorization_token|jwt|secret_key|id_token|virtual_key|user_token|license_key|secret_id|hf_token|model_credential|auth_cookie|personal_access_token|密钥|秘钥",
		"BAD":         "invalid|incorrect|wrong|bad|malformed|expired|revoked|missing|not_valid|unrecognized|invalidated|illegal",
		"BARRED":      "suspended|disabled|deactivated|banned|blocked|terminated|restricted|locked|revoked|frozen|on_hold|deleted|closed|inactive|not_active|flagged|paused|denied_access",
		"ACCOUNT":     "account|organization|organisation|org|project|workspace|team|tenant|user|consumer|subscription",
		"PLACE":       "country|countries|region|location|territory|territories|geography",
		"MODEL":       "model|deployment|engine",
		"FAMILY":      "gpt|claude|gemini|gemma|llama|qwen|glm|grok|kimi|sonnet|opus|haiku|codestral|mixtral|doubao",
		"ABSENT":      "not_found|not_exist|not_exists|not_be_found|no_longer_exist|notfound|nonexistent",
		"RETIRED":     "deprecated|decommissioned|retired|discontinued|sunset|sunsetted|removed|end_of_life|end_of_its_life|no_longer|shut_down|offline|archived|delisted|eol",
		"REFUSED":     "blocked|filtered|flagged|rejected|refused|denied|violate|violated|violation|violating|triggered|triggering|prohibited",
		"PARAM":       "parameter|param|argument|field|property|properties|value|option|schema|role|keyword|header|attribute",
		"FEATURE":     "tool|function|image|vision|system|temperature|thinking|reasoning|grammar|instruction|search|streaming|stream|json|response_format|audio|video|multimodal|prefill|logprob|stop|top|structured|caching|embedding|generate|chat|file|pdf|developer",
		"REQUESTPART": "message|role|content|tool_call|tool_use|tool_result|tool_choice|function_call|function_response|parameter|temperature|top_p|block|schema|turn|image|prompt|response_format",
		"CONCURRENCY": "concurrency|concurrent|parallel_request|simultaneous|in_flight|并发",
		"LINK":        "connection|connect|socket|stream|network|transport|pipe|peer|websocket|tunnel",
	}
}

// certainRules come first because their errors go on to quote text of any kind.
func certainRules() []rule {
	return []rule{
		{name: "bad_generation", class: Transient, phrases: `
			tool use failed, failed generation, json validate failed, output parse failed, malformed function call
			model produced|generated|returned invalid|malformed, error parsing tool call, model error & produced invalid
			parse tool call argument
			tool call validation failed, generated json ~ not match, failed to call a function, model did not call a tool, unexpected tool call & finish`},
		{name: "schema_violation", class: InvalidRequest, status: not(401, 402, 403, 413, 429), phrases: `
			extra input are not permitted, extra forbidden, field required, unrecognized request argument
			unknown|unsupported|unrecognized parameter|param|argument|field, invalid json payload, invalid schema for
			failed to deserialize the json body, json exception parse error
			extra input not permitted
			due to tool use concurrency, unexpected endpoint or method`},
		// One caller's missing file must not bench the key.
		{name: "foreign_file", class: InvalidRequest, phrases: `
			permission to access the file, cached content not found
			file ~ not in an active state, item with id ~ ABSENT, previous response ~ ABSENT`},
		// A payment's own 402 must not be taken for a provider's spent credit.
		{name: "card_declined", class: ExecutionFailed, phrases: `card error|declined, !MONEY|billing|quota`},
		{name: "unknown_tool", class: ToolNotFound, status: is(0), phrases: `
			unknown tool, no such tool, tool ABSENT, tool ~ ABSENT, !model|message|type|result|call|use|choice|id`},
		{name: "bad_certificate", class: Unknown, marks: network | noRetry, status: is(0), phrases: `
			x 509, certificate verify|verification failed, self signed certificate|cert, unable to verify ~ certificate|leaf
			unable to get ~ issuer certificate|cert, cert|certificate has expired, cert altname invalid, pkix path
			invalid peer certificate, server gave http response to https client`},
		{name: "no_such_host", class: Transient, marks: network | noRetry, status: is(0), phrases: `
			no such host, enotfound, name or service not known, nodename nor servname, unknown host exception
			err name not resolved, could not resolve host, nxdomain`},
	}
}

// statusRules apply when nothing precise was said.
func statusRules() []rule {
	return []rule{
		{name: "status_401", class: AuthFailure, status: is(401, 407)},
		{name: "status_402", class: QuotaExhausted, status: is(402)},
		{name: "status_403", class: AuthFailure, status: is(403, 451, 511)},
		{name: "status_404_model", class: ModelUnavailable, marks: generic, status: is(404, 410), phrases: `
			MODEL, modellink, provider returned, requested entity, !htmlpage, !invalid url, !page|path|route|url ABSENT, !can not post|get
			!no handler|route
			!requested url, ^model error, ^model request|failed`},
		{name: "status_410", class: ModelUnavailable, status: is(410)},
		{name: "status_413", class: ContextOverflow, status: is(413)},
		{name: "status_429", class: Transient, marks: rateLimit | limit, status: is(429)},
		{name: "status_timeout", class: Transient, marks: timeout, status: is(408, 504, 522, 524, 598, 599)},
		{name: "status_busy", class: Transient, status: is(423, 425, 498, statusClientClosed)},
		{name: "status_409_rejected", class: InvalidRequest, marks: generic, status: is(409), phrases: `invalid request|argument, already exist`},
		{name: "status_unclear", class: Unknown, status: is(409, 424)},
		{name: "status_501", class: InvalidRequest, status: is(501, 505)},
		{name: "status_4xx", class: InvalidRequest, status: hundreds(4)},
		{name: "status_5xx", class: Transient, status: hundreds(5)},
	}
}

// looseRules read an error that has no status and says nothing precise.
func looseRules() []rule {
	return []rule{
		{name: "says_timeout", class: Transient, marks: timeout, phrases: `
			timeout|timedout|etimedout|timeouterror|timed_out|time_out|超时, deadline exceeded|expired, took too long, not respond in time
			^invalid|unknown|unexpected ~ timeout`},
		{name: "says_cancelled", class: Cancelled, phrases: `
			cancelled|canceled error, request|operation|task|call|generation|query|context ~ cancelled|canceled|aborted, abort error
			keyboard interrupt, 已取消|取消请求
			exception|error|code|cancelled|canceled cancelled|canceled, ^handle abort error`},
		{name: "says_unauthorized", class: AuthFailure, marks: generic, phrases: `
			unauthorized|unauthorised|unauthenticated, authentication|auth|permission error, access denied exception, permission denied error`},
		{name: "says_bad_request", class: InvalidRequest, marks: generic, phrases: `
			bad request, invalid request|argument, validation exception, unprocessable, failed precondition, method not allowed`},
		{name: "says_eof", class: Transient, marks: network, phrases: `eof`},
		{name: "says_server_fault", class: Transient, marks: generic, phrases: `
			internal server|service error|exception, server error, internal error|failure, bad gateway, service unavailable, unavailable error
			code|status unavailable|internal, type api error, server ~ error ~ processing, error occurred while processing
			try|retry ~ later|shortly|soon, can retry, please retry, upstream error, 服务器错误|内部错误|服务异常|系统异常|系统错误|稍后|网络错误|网络异常
			unexpected|unknown error ~ processing|server|occurred & try|retry, try|retry your request, encountered an error
			unable to process your request, encountered an issue|problem, something went wrong, empty response from
			experiencing ~ issue|problem|difficulties|outage
			^litellm internal server|service error, ^litellm service unavailable, ^exception internal server error
			loading model, engine|backend|inference error`},
		{name: "says_model_missing", class: ModelUnavailable, marks: generic, phrases: `
			not found error|exception & MODEL, requested entity ~ ABSENT
			unknown provider & MODEL
			messagelabel model FAMILY`},
		{name: "says_no_funds", class: QuotaExhausted, marks: vague, phrases: `LACKS ~ fund|point|token, payment required, billing`},
		{name: "says_forbidden", class: AuthFailure, marks: vague | generic, phrases: `
			forbidden, access|permission denied, not authorized|authorised|authenticated|logged_in, 无权|没有权限|权限不足|禁止访问
			user not found, credential|authentication & not|no|failed|error
			auth unavailable, request|operation not allowed, not granted, plan ~ not include`},
		{name: "says_output_cap", class: InvalidRequest, marks: vague, phrases: `OUTCAP`},
		{name: "says_size", class: ContextOverflow, marks: vague, phrases: `WINDOW, token & EXCEED|TOOBIG, !per minute|day|hour`},
		{name: "says_limit", class: Transient, marks: vague | rateLimit | limit, phrases: `limit MET, MET ~ limit, too many ~ request|attempt|user, ^retry limit`},
		{name: "says_invalid", class: InvalidRequest, marks: vague, phrases: `
			validation error|failed, unsupported, not support|supported|allowed|permitted, must|should be|have|contain|not, is|are required
			can not be empty|null|used, invalid|missing|unexpected PARAM|INPUT|FEATURE|type|format|url, expected ~ got|but|received, 不支持|不能为空|不合法|无效
			is|are invalid, not route to
			REQUESTPART & not|must|missing|empty|blank|required|expected|ensure|only|too_small|at_most|at_least|unknown|unexpected|duplicate|MAX
			invalid REQUESTPART
			invalid ~ PARAM|request, out of bound|range, valid role|value, MAX number of ~ is, failed to download|decode, header ~ missing|empty, precondition check, 请求参数
			!did not provide|return|produce|respond, !invalid|unexpected|unparsable ~ response & provider|empty, !missing field ~ at line`},
		{name: "says_unavailable", class: Transient, marks: vague, phrases: `
			unavailable, try again, temporary|temporarily, busy, 重试|不可用
			concurrency, concurrent request, terminated, 没有可用|暂时|暂不可用, no available account|worker|server|instance`},
		{name: "says_network", class: Transient, marks: vague | network, phrases: `
			LINK|tcp|tls|ssl|dns|sse|http_2|chunk & not|no_data|without|error|failed|ended|end|stalled|offline|lookup, empty reply|response, incomplete json
			!ABSENT, !api connection error, !parse stream`},
		// A wrapper's word for whatever went wrong counts only if the cause says nothing.
		{name: "wrapper_lost_connection", class: Transient, marks: network, phrases: `api connection error, stream disconnected`},
		{name: "wrapper_gave_up", class: Transient, phrases: `internal server error, service unavailable, MET retry limit, MAX retry|retries MET`},
	}
}
