\pset format unaligned
\pset tuples_only on
CREATE TABLE sale (id int, region text, note text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
-- Another order, a dropped column, a stricter constraint and an identity of its own.
CREATE TABLE sale_north (gone int, note text NOT NULL, region text NOT NULL, id int NOT NULL);
ALTER TABLE sale_north DROP COLUMN gone, REPLICA IDENTITY FULL;
ALTER TABLE sale ATTACH PARTITION sale_north FOR VALUES IN ('north');
CREATE TABLE sale_south PARTITION OF sale FOR VALUES IN ('south') PARTITION BY RANGE (id);
CREATE TABLE sale_south_all PARTITION OF sale_south DEFAULT;
INSERT INTO sale VALUES (1, 'north', 'first');
UPDATE sale SET region = 'south';
DELETE FROM sale;
-- Patterns see the root's name.
SELECT changes('include', 'public.sale');
-- The server does not invalidate a partition when its root is renamed.
INSERT INTO sale VALUES (2, 'south', NULL);
ALTER TABLE sale RENAME TO deal;
INSERT INTO deal VALUES (3, 'south', NULL);
ALTER TABLE deal DETACH PARTITION sale_south;
INSERT INTO sale_south VALUES (4, 'south', NULL);
SELECT changes();
-- A child by inheritance is a table of its own.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (parent);
INSERT INTO child VALUES (1);
SELECT changes();
