\pset format unaligned
\pset tuples_only on
SELECT changes('format_version', '1', 'read_ahead', 'off');
\set SHOW_CONTEXT never
SELECT changes('format_version', '2');
SELECT changes('includes', '*');
SELECT changes('read_ahead', 'perhaps');
-- The server has room for only a few invalidation callbacks, so a session must register them once.
SELECT count(*) FROM generate_series(1, 70) n, changes('include', n::text);
