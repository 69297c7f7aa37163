package mcpproxy

import (
	"maps"
	"strconv"
)

const subscriptionPath = metaPrefix + "subscriptionId"

// A question is a request of the server's that the client has yet to answer.
type question struct {
	conn     *conn
	id       string // as the server wrote it
	key      string
	clientID string
	done     func()
}

// fromServer takes the server's requests and notifications.
func (p *proxy) fromServer(c *conn, m message) {
	switch {
	case c.ctx.Err() != nil:
		return
	case m.isRequest():
		p.askClient(c, m)
		return
	case m.method == noticeToolsChanged:
		p.calls.Forget()
	case m.method == noticeProgress:
		if !p.calls.Progressed(m.params.Get("progressToken").String()) {
			return
		}
	case m.method == noticeCancelled:
		id := key(m.params.Get("requestId"))
		for _, q := range p.dropQuestions(func(q *question) bool { return q.conn == c && q.key == id }) {
			p.write(set(m.text, "params.requestId", q.clientID))
		}
		return
	}
	if subscription := m.params.Get(subscriptionPath); subscription.Exists() {
		x := c.waiting(subscription.Int())
		if x == nil {
			return // the client has ended it
		}
		m.text = set(m.text, "params."+subscriptionPath, x.id.Raw)
	}
	p.write(m.text)
}

func (p *proxy) askClient(c *conn, m message) {
	q := &question{conn: c, id: m.id.Raw, key: key(m.id), done: func() {}}
	p.mu.Lock()
	if len(p.questions) >= maxOpen {
		p.mu.Unlock()
		go c.tell(errorResponse(q.id, codeInternal, "backstop: too many requests are waiting for the client"))
		return
	}
	// A restarted server counts from the start again, and must not get an answer
	// that was meant for the one before.
	if !c.first {
		p.renamed++
		m = parse(m.withID(`"restarted-` + strconv.Itoa(p.renamed) + `"`))
	}
	if old := p.questions[key(m.id)]; old != nil {
		old.done()
	}
	if m.method == "elicitation/create" || m.method == "sampling/createMessage" {
		q.done = p.calls.Consult()
	}
	q.clientID, p.questions[key(m.id)] = m.id.Raw, q
	p.mu.Unlock()
	p.write(m.text)
}

// answerServer passes the client's response to the server that asked for it.
func (p *proxy) answerServer(m message) {
	p.mu.Lock()
	q := p.questions[key(m.id)]
	delete(p.questions, key(m.id))
	p.mu.Unlock()
	if q != nil {
		q.done()
		p.busy.Go(func() { q.conn.tell(m.withID(q.id)) })
	}
}

func (p *proxy) serverEnded(c *conn) {
	p.calls.Forget()
	for _, q := range p.dropQuestions(func(q *question) bool { return q.conn == c }) {
		p.write(cancelNotice(q.clientID, "the server ended"))
	}
}

func (p *proxy) dropQuestions(match func(*question) bool) (dropped []*question) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.questions, func(_ string, q *question) bool {
		if !match(q) {
			return false
		}
		q.done()
		dropped = append(dropped, q)
		return true
	})
	return dropped
}
