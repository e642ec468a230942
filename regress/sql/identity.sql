\pset format unaligned
\pset tuples_only on
CREATE TABLE stock (code text PRIMARY KEY, tenant int NOT NULL, serial int NOT NULL, amount numeric);
CREATE UNIQUE INDEX covering ON stock (tenant, code) INCLUDE (amount);
CREATE UNIQUE INDEX other ON stock (serial);
-- None of these is a key.
CREATE UNIQUE INDEX ON stock (amount);
CREATE UNIQUE INDEX ON stock (tenant) WHERE amount < 0;
CREATE UNIQUE INDEX ON stock (lower(code));
CREATE PROCEDURE churn() LANGUAGE sql AS $$
    INSERT INTO stock VALUES ('old', 1, 1, 5);
    UPDATE stock SET amount = 6;
    UPDATE stock SET code = 'new';
    DELETE FROM stock;
$$;
CALL churn();
SELECT changes();
ALTER TABLE stock REPLICA IDENTITY FULL;
CALL churn();
SELECT changes();
-- The primary key stays the key while the identity covers it.
ALTER TABLE stock REPLICA IDENTITY USING INDEX covering;
CALL churn();
SELECT changes();
ALTER TABLE stock REPLICA IDENTITY USING INDEX other;
CALL churn();
SELECT changes();
DROP INDEX other;
CALL churn();
SELECT changes();
ALTER TABLE stock REPLICA IDENTITY NOTHING;
CALL churn();
SELECT changes();
-- A deferrable key can hold duplicates in the middle of a transaction, so it is no key.
CREATE TABLE ranking (id int PRIMARY KEY DEFERRABLE);
INSERT INTO ranking VALUES (1);
UPDATE ranking SET id = 2;
ALTER TABLE ranking REPLICA IDENTITY FULL;
DELETE FROM ranking;
SELECT changes();
