// Package mcpcall puts MCP tool calls through a [tool.Box]. It is what the
// client middleware and the proxy have in common: it reads annotations and
// answers for the box, and leaves every decision to it.
package mcpcall

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/backstop/backstop/classify"
	"github.com/backstop/backstop/resilience"
	"github.com/backstop/backstop/tool"
)

// KeyName is the entry of a call's _meta that holds [tool.IdempotencyKey].
const KeyName = "backstop/idempotency-key"

// replayedPath leads to the entry of a result's _meta that names the record it
// comes from. It is how a client can tell that its repeat did not run.
const replayedPath = "_meta.backstop/replayed"

// A Server is what is known of one MCP server, across its connections.
type Server struct {
	adapter *tool.Adapter
	catalog
	progress
}

// NewServer returns a server whose calls go through adapter.
func NewServer(adapter *tool.Adapter) *Server {
	return &Server{adapter: adapter, catalog: newCatalog(), progress: newProgress()}
}

// A Call is one tools/call.
type Call struct {
	Name      string
	Arguments json.RawMessage
	Relayed   bool // see [tool.Request]

	List Lister
	// Send makes one attempt. Its error leaves the outcome unknown unless it
	// asserts another.
	Send func(context.Context) (Answer, error)
}

// An Answer is the JSON of a response's result or of its error.
type Answer struct{ Result, Error string }

// An Ending is how a call ended.
type Ending struct {
	Answer // the server's, with its errors redacted; or else a result that explains

	Genuine  bool    // the answer is the server's own
	Replayed bool    // it comes from the record, and nothing ran now
	ID       tool.ID // of the record, if there is one
	Err      error   // nil for a success
}

var errNoLongerIdempotent = classify.New(classify.ExecutionFailed, classify.OutcomeUnknown,
	errors.New("the call was not retried, because the server no longer lists its tool as idempotent"))

// Call runs c if the box allows.
func (s *Server) Call(ctx context.Context, c Call) Ending {
	listing := s.look(ctx, c.Name, c.List)
	safety := resilience.Unsafe
	if listing.idempotent {
		safety = resilience.Idempotent
	}

	var sent atomic.Bool
	result, err := s.adapter.Call(ctx, tool.Request{
		Name: c.Name, Arguments: c.Arguments, Safety: safety, Relayed: c.Relayed,
		Func: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
			// A repeat must not rest on an old claim: the server may be a new
			// one, or have changed without saying so.
			if sent.Swap(true) && listing.idempotent {
				s.Forget()
				if now := s.look(ctx, c.Name, c.List); now.err != nil {
					return nil, now.err
				} else if !now.idempotent {
					return nil, errNoLongerIdempotent
				}
			}
			answer, err := c.Send(ctx)
			if err != nil {
				return nil, err
			}
			return judge(answer, listing)
		},
	})
	e := end(result, err, listing)
	if e.Replayed && err == nil {
		if marked, err := sjson.Set(e.Result, replayedPath, e.ID.String()); err == nil { // the server's _meta may be no object
			e.Result = marked
		}
	}
	return e
}

func end(result tool.Result, err error, l listing) Ending {
	e := Ending{Replayed: result.Replayed, ID: result.ID, Err: err}
	failure, _ := errors.AsType[*tool.Error](err)
	if value := string(result.Value); value != "" && (err == nil || failure != nil && failure.Code == tool.CodeFailed) {
		e.Genuine, e.Result = true, value
		if err != nil {
			if fault := gjson.Get(value, faultKey); fault.Exists() {
				e.Answer = Answer{Error: fault.Raw}
			}
		}
		return e
	}
	// A client throws away a success that lacks the output its tool promises,
	// and the model would then try again. It lets an error's text through.
	flag := "false"
	if err != nil || l.structured {
		flag = "true"
	}
	text := gjson.AppendJSONString(nil, tool.Render(result, err))
	e.Result = `{"content":[{"type":"text","text":` + string(text) + `}],"isError":` + flag + `}`
	return e
}
