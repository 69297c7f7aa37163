package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/backstop/backstop/tool"
)

const selectRecords = `SELECT id, version, unseen, record, arguments, result FROM backstop_calls `

// Latest implements [tool.Store].
func (l *Ledger) Latest(ctx context.Context, key, callID string) (tool.Record, error) {
	if callID == "" {
		return first(l.read(ctx, selectRecords+`WHERE match_key = $1 ORDER BY id DESC LIMIT 1`, key))
	}
	// Two look-ups in two indexes, where an OR would read all the key's records.
	return first(l.read(ctx, selectRecords+`WHERE id = (SELECT max(id) FROM (
		SELECT max(id) AS id FROM backstop_calls WHERE match_key = $1 AND call_id = $2 UNION ALL
		SELECT max(id) FROM backstop_calls WHERE match_key = $1 AND later_call_id = $2) AS matches)`, key, callID))
}

// Get implements [tool.Store].
func (l *Ledger) Get(ctx context.Context, id tool.ID) (tool.Record, error) {
	return first(l.read(ctx, selectRecords+`WHERE id = $1`, int64(id)))
}

// List implements [tool.Store].
func (l *Ledger) List(ctx context.Context, q tool.Query) ([]tool.Record, error) {
	after, beyond, order := int64(q.After), `id > $1`, ` ORDER BY id LIMIT $2`
	if q.Newest {
		beyond, order = `id < $1`, ` ORDER BY id DESC LIMIT $2`
		if after == 0 {
			after = math.MaxInt64
		}
	}
	args := []any{after, q.PageSize()}
	if len(q.States) == 0 {
		return l.read(ctx, selectRecords+`WHERE `+beyond+order, args...)
	}
	// A page for each state, where IN would sort all their records for every page.
	var pages []string
	for _, state := range slices.Compact(slices.Sorted(slices.Values(q.States))) {
		args = append(args, string(state))
		pages = append(pages, fmt.Sprintf(
			`SELECT id FROM (SELECT id FROM backstop_calls WHERE state = $%d AND %s) AS page`, len(args), beyond+order))
	}
	return l.read(ctx, selectRecords+`WHERE id IN (`+strings.Join(pages, ` UNION ALL `)+`)`+order, args...)
}

// Insert implements [tool.Store].
func (l *Ledger) Insert(ctx context.Context, r tool.Record, after tool.ID) (tool.ID, error) {
	var id int64
	err := l.write(ctx, "call "+r.Key, func(ctx context.Context, tx *sql.Tx) error {
		values, err := columns(r)
		if err != nil {
			return err
		}
		err = tx.QueryRowContext(ctx, `INSERT INTO backstop_calls
			(call_id, later_call_id, state, unseen, ended, settled, updated, record, arguments, result, match_key, version)
			SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, 1
			WHERE $12 = (SELECT coalesce(max(id), 0) FROM backstop_calls WHERE match_key = $11)
			RETURNING id`, append(values, r.Key, int64(after))...).Scan(&id)
		if errors.Is(err, sql.ErrNoRows) {
			return tool.ErrConflict
		}
		if err == nil && l.keep > 0 && id%pruneEvery == 0 {
			_, err = pruneOldest(ctx, tx, time.Now().Add(-l.keep), pruneAlong)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return tool.ID(id), nil
}

// Update implements [tool.Store].
func (l *Ledger) Update(ctx context.Context, r tool.Record) error {
	return l.write(ctx, "", func(ctx context.Context, tx *sql.Tx) error {
		values, err := columns(r)
		if err != nil {
			return err
		}
		n, err := affected(tx.ExecContext(ctx, `UPDATE backstop_calls SET
			call_id = $1, later_call_id = $2, state = $3, unseen = $4, ended = $5, settled = $6, updated = $7,
			record = $8, arguments = $9, result = $10, version = version + 1
			WHERE id = $11 AND version = $12`, append(values, int64(r.ID), r.Version)...))
		if err == nil && n == 0 {
			return tool.ErrConflict
		}
		return err
	})
}

// write commits change, and with it a few of the Seen marks that are due.
func (l *Ledger) write(ctx context.Context, key string, change func(context.Context, *sql.Tx) error) error {
	return l.wrap(l.withMarks(ctx, l.seen.take(seenAfter, marksAlong), key, change))
}

// columns returns the values that Insert and Update both set.
func columns(r tool.Record) ([]any, error) {
	// What has a column of its own that is read back is left out of the JSON.
	rest := r
	rest.ID, rest.Version, rest.Unseen, rest.Arguments, rest.Result = 0, 0, false, nil, nil
	text, err := json.Marshal(rest)
	orNull := func(s string) sql.NullString { return sql.NullString{String: s, Valid: s != ""} }
	return []any{
		orNull(r.CallID), orNull(r.LaterCallID), string(r.State), r.Unseen, !r.State.Open(), r.Settled(),
		r.Updated.UnixMilli(), string(text), []byte(r.Arguments), []byte(r.Result),
	}, err
}

// read returns the records of a query that starts with selectRecords.
func (l *Ledger) read(ctx context.Context, query string, args ...any) ([]tool.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rows, err := l.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, l.wrap(err)
	}
	defer rows.Close()
	var records []tool.Record
	for rows.Next() {
		var r tool.Record
		var text []byte
		if err := rows.Scan((*int64)(&r.ID), &r.Version, &r.Unseen, &text, (*[]byte)(&r.Arguments), (*[]byte)(&r.Result)); err != nil {
			return nil, l.wrap(err)
		}
		if err := json.Unmarshal(text, &r); err != nil {
			return nil, l.wrap(fmt.Errorf("call %s is damaged: %w", r.ID, err))
		}
		records = append(records, r)
	}
	return records, l.wrap(rows.Err())
}

func first(records []tool.Record, err error) (tool.Record, error) {
	if err != nil {
		return tool.Record{}, err
	}
	if len(records) == 0 {
		return tool.Record{}, tool.ErrNotFound
	}
	return records[0], nil
}

func affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
