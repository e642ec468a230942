\pset format unaligned
\pset tuples_only on
CREATE TABLE cart (id int PRIMARY KEY);
CREATE TABLE line (cart int REFERENCES cart);
CREATE TABLE visit (day int) PARTITION BY LIST (day);
CREATE TABLE visit_1 PARTITION OF visit FOR VALUES IN (1);
CREATE TABLE visit_2 PARTITION OF visit FOR VALUES IN (2);
TRUNCATE cart CASCADE;
SELECT * FROM events() WHERE event = 'truncate';
TRUNCATE cart, line;
SELECT * FROM events('exclude', '*.cart') WHERE event = 'truncate';
-- One event for the root, wherever the command names it.
TRUNCATE visit_2, visit;
SELECT changes();
-- Emptying partitions never passes for emptying the root.
TRUNCATE visit_1, visit_2;
SELECT changes();
