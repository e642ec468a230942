\pset format unaligned
\pset tuples_only on
-- The table is gone before any of this is decoded.
CREATE TABLE job (id int PRIMARY KEY, note text, city text);
INSERT INTO job VALUES (1, NULL, 'Oslo');
BEGIN;
ALTER TABLE job ADD COLUMN rank int DEFAULT 4;
UPDATE job SET note = 'set';
ALTER TABLE job ALTER note SET NOT NULL;
INSERT INTO job VALUES (2, 'new', 'Lima');
ALTER TABLE job DROP COLUMN note;
ALTER TABLE job RENAME COLUMN city TO town;
ALTER TABLE job ADD COLUMN note int;
INSERT INTO job VALUES (3, 'Kyiv', 1, 5);
COMMIT;
-- These invalidate the plan and change nothing, so no description follows.
ANALYZE job;
CREATE INDEX ON job (town);
DELETE FROM job WHERE id = 3;
DROP TABLE job;
SELECT changes();
-- An old row that was stored before a column was added has that column's default.
CREATE TABLE aged (id int, doubled int GENERATED ALWAYS AS (id * 2) STORED);
ALTER TABLE aged REPLICA IDENTITY FULL;
INSERT INTO aged VALUES (1);
ALTER TABLE aged ADD COLUMN unit text NOT NULL DEFAULT 'cent';
DELETE FROM aged;
SELECT changes();
-- Labels and attributes are those at the time of the change.
CREATE TYPE mood AS ENUM ('glad');
CREATE TYPE spot AS (x int);
CREATE TABLE diary (feeling mood, place spot);
INSERT INTO diary VALUES ('glad', ROW(1));
ALTER TYPE mood RENAME VALUE 'glad' TO 'happy';
ALTER TYPE spot ADD ATTRIBUTE y text;
INSERT INTO diary VALUES ('happy', (1, 'north'));
SELECT changes();
