package loop

import (
	"context"
	"sync"
)

// spending is an amount of everything that a run's budget counts.
type spending struct {
	attempts, tokens int
	cost             float64
}

func (s spending) plus(t spending) spending {
	return spending{s.attempts + t.attempts, s.tokens + t.tokens, s.cost + t.cost}
}

func (s spending) minus(t spending) spending {
	return s.plus(spending{-t.attempts, -t.tokens, -t.cost})
}

// A Budget is what one run may spend. Budgets nest, and a call must fit them all.
type Budget struct {
	limit spending
	outer *Budget
	mu    *sync.Mutex // shared with the outer budgets

	spent, reserved spending
	hasRefused      bool
}

type budgetKey struct{}

// WithBudget returns a context whose calls share the given limits. Zero is no limit.
func WithBudget(ctx context.Context, attempts, tokens int, cost float64) context.Context {
	b := &Budget{limit: spending{attempts, tokens, cost}, outer: BudgetFrom(ctx), mu: new(sync.Mutex)}
	if b.outer != nil {
		b.mu = b.outer.mu
	}
	return context.WithValue(ctx, budgetKey{}, b)
}

// BudgetFrom returns the innermost budget in ctx, or nil.
func BudgetFrom(ctx context.Context) *Budget {
	b, _ := ctx.Value(budgetKey{}).(*Budget)
	return b
}

// Spent returns what the attempts that have ended used.
func (b *Budget) Spent() (attempts, tokens int, cost float64) {
	if b == nil {
		return 0, 0, 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spent.attempts, b.spent.tokens, b.spent.cost
}

// reserve sets aside the most that an attempt should use, if its input fits.
// The output need not fit: callers ask for far more than they get.
func (b *Budget) reserve(plan *Plan, price Price, into *spending) bool {
	least := spending{1, plan.Tokens, price.of(plan.Tokens, 0)}
	most := spending{1, plan.Tokens + plan.MaxTokens, price.of(plan.Tokens, plan.MaxTokens)}
	b.mu.Lock()
	defer b.mu.Unlock()
	for o := b; o != nil; o = o.outer {
		taken := o.spent.plus(o.reserved)
		if !fits(o.limit.attempts, taken.attempts, 1, true) ||
			!fits(o.limit.tokens, taken.tokens, least.tokens, plan.Kind == LLM) ||
			!fits(o.limit.cost, taken.cost, least.cost, price != Price{}) {
			o.hasRefused = true
			return false
		}
	}
	for o := b; o != nil; o = o.outer {
		o.reserved = o.reserved.plus(most)
	}
	*into = most
	return true
}

func fits[T int | float64](limit, taken, more T, counted bool) bool {
	return limit == 0 || !counted || taken < limit && taken+more <= limit
}

func (b *Budget) settle(reserved, used spending) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for o := b; o != nil; o = o.outer {
		o.reserved, o.spent = o.reserved.minus(reserved), o.spent.plus(used)
	}
}

// refused reports whether b, or a budget around it, has turned a call away.
func (b *Budget) refused() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for o := b; o != nil; o = o.outer {
		if o.hasRefused {
			return true
		}
	}
	return false
}
