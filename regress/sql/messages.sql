\pset format unaligned
\pset tuples_only on
BEGIN;
SELECT FROM pg_logical_emit_message(true, 'audit', 'kept');
SELECT FROM pg_logical_emit_message(true, 'audit_more', 'another prefix');
SELECT FROM pg_logical_emit_message(false, 'audit', 'not transactional');
SELECT FROM pg_logical_emit_message(true, 'outbox', '\x00ff'::bytea);
SELECT FROM pg_logical_emit_message(true, 'outbox', '');
COMMIT;
SELECT count(*) FROM cdcproto.peek('regress') WHERE event = 'message';
SELECT * FROM events('message_prefix', 'audit', 'message_prefix', 'outbox', 'exclude', '*');
