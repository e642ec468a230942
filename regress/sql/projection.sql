\pset format unaligned
\pset tuples_only on
CREATE TABLE cardholder (id int PRIMARY KEY, name text, pin text, pin_hint text);
CREATE TABLE ledger (id int PRIMARY KEY, pin text, body text) PARTITION BY RANGE (id);
CREATE TABLE ledger_1 (body text, pin text, id int NOT NULL);
ALTER TABLE ledger_1 ALTER body SET STORAGE EXTERNAL;
ALTER TABLE ledger ATTACH PARTITION ledger_1 DEFAULT;
CREATE FUNCTION projected(VARIADIC options text[]) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' ', event, "table", replace(detail, repeat('w', 3000), '<3000 w>'))
    FROM cdcproto.peek('regress', NULL, VARIADIC options) WHERE event IN ('insert', 'update', 'delete')
$$;
INSERT INTO cardholder VALUES (1, 'a', 'p', 'h');
INSERT INTO ledger VALUES (1, 'p', repeat('w', 3000));
UPDATE ledger SET pin = 'q';
-- Patterns before any columns_of apply to every table. Key columns are always sent.
SELECT projected('exclude_column', 'pin*', 'exclude_column', 'id');
SELECT projected('include_column', 'pin*', 'exclude_column', '*_hint');
-- A table's own patterns replace those. A partition goes by its root's name. An excluded value is never "unchanged".
SELECT projected('exclude_column', 'pin', 'columns_of', 'public.ledger', 'exclude_column', 'body');
SELECT projected('include_column', 'id', 'columns_of', 'public.cardholder');
-- The description still has every column.
SELECT changes('include', 'public.cardholder', 'exclude_column', 'pin*');
-- Old rows are projected too, and names are those at the time of the change.
ALTER TABLE cardholder REPLICA IDENTITY FULL;
UPDATE cardholder SET name = 'b';
ALTER TABLE cardholder RENAME pin TO code;
DELETE FROM cardholder;
SELECT projected('exclude_column', 'pin*');
SELECT count(*) FROM changes();
