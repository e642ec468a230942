\pset format unaligned
\pset tuples_only on
-- Outside the years 1 to 9999, a value is clamped and a caveat has its text.
CREATE TABLE lease (ends timestamptz, day date);
INSERT INTO lease VALUES ('infinity', '-infinity'), ('0044-03-15 12:00+00 BC', '0044-03-15 BC'),
    ('0044-03-15 12:00+00', '0044-03-15'), ('20250-01-01 00:00+00', '20250-01-01'),
    ('9999-12-31 23:59:59.999999+00', '9999-12-31'), ('0001-01-01 00:00+00', '0001-01-01'),
    ('1969-12-31 23:59:59.25+00', '2024-02-29');
CREATE TABLE shift (starts time, zoned timetz, length interval, local timestamp);
INSERT INTO shift VALUES ('24:00', '12:00:00.5+05:30', '1 mon -3 days 00:00:00.25', '2030-01-02 03:04:05'),
    ('00:00:00.000001', '01:02:03-08', '0', 'epoch'), ('12:30', '00:00-00:00:01', '-1 year -2 mons -00:00:00.5', NULL);
SELECT changes();
