\pset format unaligned
\pset tuples_only on
CREATE TABLE reading (n numeric, r real, f float8);
INSERT INTO reading VALUES ('NaN', 'NaN', 'NaN'), ('Infinity', 'Infinity', '-Infinity'), ('-Infinity', '-0', 5e-324),
    (98765432109876543210987654321.000100, 3.4028235e38, 0.1), (-0.00000000012, 1e-45, 1e308), (1e20, 0.1, 1), (0.00, 0, 0);
CREATE TABLE account (small int2, big int8, object oid, price numeric(12, 2), fee money);
INSERT INTO account VALUES (-32768, -9223372036854775808, 4294967295, 1234.5, '-92233720368547758.08'),
    (1, 9223372036854775807, 0, -0.05, '-0.05');
SELECT changes();
