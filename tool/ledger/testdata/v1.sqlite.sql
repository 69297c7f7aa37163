-- A ledger as schema version 1 left it. Every later version must open it. Never edit.
CREATE TABLE backstop_schema (version INTEGER NOT NULL);
INSERT INTO backstop_schema VALUES (1);

CREATE TABLE backstop_calls (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  version BIGINT NOT NULL, match_key TEXT NOT NULL, call_id TEXT, later_call_id TEXT, state TEXT NOT NULL,
  unseen BOOLEAN NOT NULL, ended BOOLEAN NOT NULL, settled BOOLEAN NOT NULL, updated BIGINT NOT NULL,
  record TEXT NOT NULL, arguments BLOB, result BLOB
);
CREATE INDEX backstop_calls_key ON backstop_calls (match_key, id);
CREATE INDEX backstop_calls_call_id ON backstop_calls (match_key, call_id, id) WHERE call_id IS NOT NULL;
CREATE INDEX backstop_calls_later_call_id ON backstop_calls (match_key, later_call_id, id) WHERE later_call_id IS NOT NULL;
CREATE INDEX backstop_calls_state ON backstop_calls (state, id);

INSERT INTO backstop_calls (version, match_key, call_id, later_call_id, state, unseen, ended, settled, updated, record, arguments, result)
VALUES (3, 'k1', 'call_1', 'call_2', 'succeeded', TRUE, TRUE, FALSE, 1767225660000,
  '{"tool":"wire","state":"succeeded","scope":"run 1","call_id":"call_1","later_call_id":"call_2","idempotency_key":"i1","idempotent":true,"backups":["post"],"served_by":"post","class":"transient","kind":"timeout","error":"no reply","hint":"found","decided_by":"approver","resolved_by":"resolver","created":"2026-01-01T00:00:00Z","updated":"2026-01-01T00:01:00Z","expires":"2026-01-01T01:00:00Z","key":"k1","owner":"gone"}',
  CAST('{"cents":500}' AS BLOB), CAST('{"receipt":"r1"}' AS BLOB));
