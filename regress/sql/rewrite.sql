\pset format unaligned
\pset tuples_only on
CREATE TABLE fare (id int PRIMARY KEY, amount int, terms text);
ALTER TABLE fare ALTER terms SET STORAGE EXTERNAL;
INSERT INTO fare VALUES (1, 3, NULL), (2, 4, repeat('w', 5000));
SELECT count(*) FROM changes();
-- One event for all the rows.
ALTER TABLE fare ALTER amount TYPE bigint USING amount * 100;
SELECT changes();
ALTER TABLE fare ADD COLUMN luck float8 DEFAULT random();
SELECT changes();
-- These move rows and change no value.
VACUUM FULL fare;
CLUSTER fare USING fare_pkey;
SELECT changes();
-- Rows that were never logged appear.
CREATE UNLOGGED TABLE staging (id int);
INSERT INTO staging VALUES (1), (2);
ALTER TABLE staging SET LOGGED;
SELECT changes();
-- With no row to copy, in a subtransaction; but not when that is undone, nor for later DDL.
BEGIN;
SAVEPOINT kept;
ALTER TABLE staging SET UNLOGGED;
DELETE FROM staging;
ALTER TABLE staging SET LOGGED;
COMMIT;
BEGIN;
SAVEPOINT undone;
ALTER TABLE staging SET UNLOGGED;
ALTER TABLE staging SET LOGGED;
ROLLBACK TO undone;
ALTER TABLE staging SET (fillfactor = 90);
COMMIT;
SELECT changes();
ALTER TABLE fare ALTER amount TYPE numeric;
CREATE MATERIALIZED VIEW total AS SELECT sum(id) FROM staging;
REFRESH MATERIALIZED VIEW total;
SELECT changes('exclude', '*.fare');
