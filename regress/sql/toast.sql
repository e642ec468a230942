\pset format unaligned
\pset tuples_only on
CREATE FUNCTION brief_changes() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT replace(change, repeat('w', 2500), '<2500 w>') FROM changes() change
$$;
CREATE TABLE page (id int, day date, hits int, body text, PRIMARY KEY (day, id));
ALTER TABLE page ALTER body SET STORAGE EXTERNAL;
INSERT INTO page VALUES (1, '2030-01-02', 0, repeat('w', 5000));
UPDATE page SET hits = 1;
UPDATE page SET id = 2;
-- The stored value is gone by the time that the changes are decoded.
UPDATE page SET body = NULL;
VACUUM page;
SELECT brief_changes();
-- The whole old row supplies the value.
ALTER TABLE page REPLICA IDENTITY FULL;
UPDATE page SET body = repeat('w', 5000);
UPDATE page SET hits = 2;
SELECT brief_changes();
-- With no key there is no locator.
ALTER TABLE page REPLICA IDENTITY NOTHING;
UPDATE page SET hits = 3;
SELECT brief_changes();
-- A key that is stored out of line comes from the old key.
CREATE TABLE long_key (name text PRIMARY KEY, hits int, compressed text);
ALTER TABLE long_key ALTER name SET STORAGE EXTERNAL;
INSERT INTO long_key VALUES (repeat('w', 2500), 0, repeat('w', 5000));
UPDATE long_key SET hits = 1;
SELECT brief_changes();
