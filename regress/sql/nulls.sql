\pset format unaligned
\pset tuples_only on
-- NULL, zero and a default all differ.
CREATE TABLE preference (id int PRIMARY KEY, label text DEFAULT 'none', quantity int DEFAULT 7, live bool,
                         weight float8, required text NOT NULL DEFAULT '');
INSERT INTO preference VALUES (0, NULL, NULL, NULL, NULL), (1, '', 0, false, 0), (2, '', 0, false, '-0');
INSERT INTO preference (id) VALUES (3);
SELECT changes();
-- A NOT NULL domain can still hold NULL.
CREATE DOMAIN mandatory AS text NOT NULL;
CREATE TABLE loophole (value mandatory);
INSERT INTO loophole VALUES ((SELECT value FROM loophole));
CREATE TABLE bare ();
INSERT INTO bare DEFAULT VALUES;
SELECT changes();
