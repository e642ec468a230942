\pset format unaligned
\pset tuples_only on
CREATE TABLE entry (id int PRIMARY KEY, note text);
CREATE TABLE noise (id int);
-- DDL is announced even with no row.
SELECT * FROM events();
-- Ordinals count filtered changes, but not those that were rolled back.
BEGIN;
INSERT INTO entry VALUES (1, 'kept');
INSERT INTO noise VALUES (1), (2);
SAVEPOINT s;
INSERT INTO entry VALUES (2, 'undone');
ROLLBACK TO s;
UPDATE entry SET note = NULL;
DELETE FROM entry;
COMMIT;
-- Neither a filtered transaction nor an aborted one leaves a trace.
INSERT INTO noise VALUES (3);
BEGIN;
INSERT INTO entry VALUES (3, 'aborted');
ROLLBACK;
-- Peeking consumes nothing.
SELECT count(DISTINCT commit_lsn) FROM cdcproto.peek('regress', 100, 'exclude', '*.noise');
SELECT * FROM events('exclude', '*.noise');
-- The xid is the top-level transaction's.
BEGIN;
SAVEPOINT s;
INSERT INTO entry VALUES (4, 'nested');
SELECT txid_current() % 4294967296 AS top \gset
COMMIT;
SELECT DISTINCT xid = :top FROM cdcproto.peek('regress');
SELECT changes();
