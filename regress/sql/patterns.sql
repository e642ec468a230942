\pset format unaligned
\pset tuples_only on
CREATE SCHEMA sales;
CREATE TABLE sales.a1 (id int);
CREATE TABLE sales.a22 (id int);
CREATE TABLE sales."é[1]" (id int);
CREATE TABLE a1 (id int);
CREATE UNLOGGED TABLE sales.scratch (id int);
CREATE MATERIALIZED VIEW sales.summary AS SELECT 1 AS id;
CREATE EXTENSION hstore;
CREATE TABLE owned (id int);
ALTER EXTENSION hstore ADD TABLE owned;
INSERT INTO sales.a1 VALUES (1);
INSERT INTO sales.a22 VALUES (1);
INSERT INTO sales."é[1]" VALUES (1);
INSERT INTO a1 VALUES (1);
INSERT INTO sales.scratch VALUES (1);
INSERT INTO owned VALUES (1);
CREATE FUNCTION chosen(VARIADIC options text[] DEFAULT '{}') RETURNS text LANGUAGE sql AS $$
    SELECT string_agg("table", ' ') FROM cdcproto.peek('regress', NULL, VARIADIC options) WHERE event = 'insert'
$$;
-- By default: logged tables that no extension owns.
SELECT chosen();
SELECT chosen('include', 'sales.*');
SELECT chosen('include', '*.a?', 'include', 'public.owned');
SELECT chosen('include', 'sales.*', 'exclude', '*2', 'exclude', '*.a1');
-- A question mark is one character, not one byte; brackets and case are literal.
SELECT chosen('include', 'sales.?[1]', 'include', 'SALES.A1');
SELECT count(*) FROM changes();
-- Names are those at the time of the change.
INSERT INTO sales.a1 VALUES (2);
ALTER SCHEMA sales RENAME TO archive;
INSERT INTO archive.a1 VALUES (3);
ALTER SCHEMA archive RENAME TO sales;
ALTER TABLE sales.a1 RENAME TO b1;
INSERT INTO sales.b1 VALUES (4);
SELECT changes('include', 'sales.*');
