\pset format unaligned
\pset tuples_only on
CREATE TYPE mixed AS (day date, moment timestamptz, length interval, ratio float8, raw bytea, owner regclass);
CREATE TABLE printed (value mixed, period tstzrange);
INSERT INTO printed VALUES (('2030-01-02', '2030-01-02 03:04+00', '1 day', 0.1::float8 + 0.2, '\x01', 'printed'),
                            '[2030-01-02 00:00+00,)');
SET DateStyle = 'German';
SET IntervalStyle = 'sql_standard';
SET TimeZone = 'Asia/Tokyo';
SET extra_float_digits = -5;
SET bytea_output = 'escape';
SET quote_all_identifiers = on;
BEGIN;
SELECT changes();
-- The caller's settings are as they were, even before its transaction ends.
SELECT current_setting(name)
FROM unnest('{DateStyle,IntervalStyle,TimeZone,extra_float_digits,bytea_output,search_path}'::text[]) name;
COMMIT;
RESET ALL;
