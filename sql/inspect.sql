-- Shows what a cdcproto slot holds, with nothing but SQL. For looking, not for speed.
--
--     \i inspect.sql
--     SELECT * FROM cdcproto.peek('my_slot', 100);
--
-- DROP SCHEMA cdcproto CASCADE removes it all.

CREATE SCHEMA IF NOT EXISTS cdcproto;

CREATE OR REPLACE FUNCTION cdcproto.take_varint(data bytea, INOUT next int, OUT value bigint)
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    value := 0;
    FOR shift IN 0..63 BY 7 LOOP
        value := value | ((get_byte(data, next) & 127)::bigint << shift);
        next := next + 1;
        EXIT WHEN get_byte(data, next - 1) < 128;
    END LOOP;
END $$;

-- Wire types: 0 varint, 1 eight bytes, 2 length and bytes, 5 four bytes.
CREATE OR REPLACE FUNCTION cdcproto.take_value(data bytea, wire_type int, INOUT next int,
                                               OUT value bigint, OUT bytes bytea)
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF wire_type IN (0, 2) THEN
        SELECT * INTO next, value FROM cdcproto.take_varint(data, next);
    ELSE
        value := 0;
        FOR i IN 0..CASE wire_type WHEN 1 THEN 7 ELSE 3 END LOOP
            value := value | (get_byte(data, next)::bigint << (8 * i));
            next := next + 1;
        END LOOP;
    END IF;
    IF wire_type = 2 THEN
        bytes := substr(data, next + 1, value::int);
        next := next + value;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cdcproto.fields(message bytea) RETURNS TABLE (number int, value bigint, bytes bytea)
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    at int := 0;
    tag bigint;
BEGIN
    WHILE at < length(message) LOOP
        SELECT * INTO at, tag FROM cdcproto.take_varint(message, at);
        SELECT * INTO at, value, bytes FROM cdcproto.take_value(message, (tag & 7)::int, at);
        number := tag >> 3;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cdcproto.unpack(packed bytea, wire_type int DEFAULT 0) RETURNS SETOF bigint
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    at int := 0;
    item bigint;
BEGIN
    WHILE at < length(packed) LOOP
        SELECT next, value INTO at, item FROM cdcproto.take_value(packed, wire_type, at);
        RETURN NEXT item;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cdcproto.number_at(message bytea, field int) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT coalesce((SELECT value FROM cdcproto.fields(message) WHERE number = field), 0)
$$;

CREATE OR REPLACE FUNCTION cdcproto.bytes_at(message bytea, field int) RETURNS SETOF bytea
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT bytes FROM cdcproto.fields(message) WHERE number = field
$$;

CREATE OR REPLACE FUNCTION cdcproto.text_at(message bytea, field int) RETURNS text
LANGUAGE sql STABLE STRICT AS $$
    SELECT convert_from(bytes, 'UTF8') FROM cdcproto.bytes_at(message, field) bytes
$$;

CREATE OR REPLACE FUNCTION cdcproto.float_from_bits(bits bigint, exponent_bits int, fraction_bits int)
RETURNS float8 LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT CASE WHEN (bits >> (exponent_bits + fraction_bits)) & 1 = 1 THEN -1 ELSE 1 END *
           CASE WHEN exponent = 2 * bias + 1 THEN CASE fraction WHEN 0 THEN 'Infinity' ELSE 'NaN' END::float8
                WHEN exponent = 0 THEN fraction * 2::float8 ^ (1 - bias - fraction_bits)
                ELSE (fraction + (1::bigint << fraction_bits)) * 2::float8 ^ (exponent - bias - fraction_bits) END
    FROM (SELECT bits & ((1::bigint << fraction_bits) - 1), (bits >> fraction_bits) & ((1 << exponent_bits) - 1),
                 (1 << (exponent_bits - 1)) - 1) AS parts (fraction, exponent, bias)
$$;

CREATE OR REPLACE FUNCTION cdcproto.kind_of(column_message bytea) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT (ARRAY['int32', 'int64', 'float', 'double', 'bool', 'bytes', 'string', 'decimal', 'date', 'timestamp',
                  'time'])[cdcproto.number_at(column_message, 3)]
$$;

CREATE OR REPLACE FUNCTION cdcproto.show_scalar(kind text, value bigint, bytes bytea) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN kind IN ('int32', 'int64') THEN value::text
        WHEN kind = 'float' THEN cdcproto.float_from_bits(value, 8, 23)::real::text
        WHEN kind = 'double' THEN cdcproto.float_from_bits(value, 11, 52)::text
        WHEN kind = 'bool' THEN (value <> 0)::text
        WHEN kind = 'bytes' THEN '\x' || encode(bytes, 'hex')
        WHEN kind = 'string' THEN '''' || replace(convert_from(bytes, 'UTF8'), '''', '''''') || ''''
        WHEN kind = 'date' THEN to_char(make_date(cdcproto.number_at(bytes, 1)::int, cdcproto.number_at(bytes, 2)::int,
                                                  cdcproto.number_at(bytes, 3)::int)::timestamp, 'YYYY-MM-DD')
        WHEN kind = 'timestamp' THEN
            to_char(to_timestamp(cdcproto.number_at(bytes, 1)) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS') ||
            rtrim(rtrim('.' || lpad(cdcproto.number_at(bytes, 2)::text, 9, '0'), '0'), '.') || 'Z'
        ELSE convert_from(bytes, 'UTF8') END
$$;

CREATE OR REPLACE FUNCTION cdcproto.show_array(kind text, message bytea) RETURNS text
LANGUAGE sql STABLE STRICT AS $$
    SELECT concat_ws(' ',
        '[' || array_to_string(CASE
            WHEN kind IN ('int32', 'int64', 'bool', 'float', 'double') THEN ARRAY(
                SELECT cdcproto.show_scalar(kind, item, NULL)
                FROM cdcproto.bytes_at(message, 1) packed,
                     cdcproto.unpack(packed, CASE kind WHEN 'float' THEN 5 WHEN 'double' THEN 1 ELSE 0 END) item)
            ELSE ARRAY(SELECT cdcproto.show_scalar(kind, NULL, item) FROM cdcproto.bytes_at(message, 1) item)
        END, ', ') || ']',
        (SELECT string_agg((ARRAY['nulls', 'dims', 'lower'])[number - 1] ||
                           ARRAY(SELECT cdcproto.unpack(bytes))::text, ' ')
         FROM cdcproto.fields(message) WHERE number > 1))
$$;

CREATE OR REPLACE FUNCTION cdcproto.show_value(column_message bytea, value bigint, bytes bytea) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN cdcproto.number_at(column_message, 5) = 1 THEN cdcproto.show_array(kind, bytes)
        WHEN cdcproto.number_at(column_message, 4) = 1 AND kind NOT IN ('date', 'timestamp') THEN
            cdcproto.show_scalar(kind, cdcproto.number_at(bytes, 1),
                                 coalesce((SELECT cdcproto.bytes_at(bytes, 1)), ''))
        ELSE cdcproto.show_scalar(kind, value, bytes) END
    FROM cdcproto.kind_of(column_message) kind
$$;

CREATE OR REPLACE FUNCTION cdcproto.columns_of(description bytea)
RETURNS TABLE (number bigint, name text, message bytea) LANGUAGE sql STABLE STRICT AS $$
    SELECT cdcproto.number_at(c, 1), cdcproto.text_at(c, 2), c FROM cdcproto.bytes_at(description, 4) c
$$;

CREATE OR REPLACE FUNCTION cdcproto.column_name(description bytea, wanted bigint) RETURNS text
LANGUAGE sql STABLE STRICT AS $$
    SELECT name FROM cdcproto.columns_of(description) WHERE number = wanted
$$;

CREATE OR REPLACE FUNCTION cdcproto.show_row(description bytea, row_message bytea) RETURNS text
LANGUAGE sql STABLE STRICT AS $$
    SELECT '(' || coalesce(string_agg(name || '=' || cdcproto.show_value(message, value, bytes), ', '
                                      ORDER BY number), '') || ')'
    FROM cdcproto.fields(row_message) JOIN cdcproto.columns_of(description) USING (number)
$$;

-- Names the columns that a packed field of `message` lists.
CREATE OR REPLACE FUNCTION cdcproto.show_key(description bytea, message bytea, field int) RETURNS text
LANGUAGE sql STABLE STRICT AS $$
    SELECT '(' || string_agg(cdcproto.column_name(description, number), ', ') || ')'
    FROM cdcproto.bytes_at(message, field) packed, cdcproto.unpack(packed) number
$$;

CREATE OR REPLACE FUNCTION cdcproto.show_table(description bytea) RETURNS text LANGUAGE sql STABLE STRICT AS $$
    SELECT concat_ws(' ',
        (SELECT string_agg(concat(number, ':', name, ' ', cdcproto.kind_of(message),
                    CASE WHEN digits > 0 THEN format('(%s,%s)', digits, (zigzag >> 1) # -(zigzag & 1)) END,
                    CASE cdcproto.number_at(message, 5) WHEN 1 THEN '[]' END,
                    CASE cdcproto.number_at(message, 4) WHEN 1 THEN '?' END), ', ' ORDER BY number)
         FROM cdcproto.columns_of(description), cdcproto.number_at(message, 6) digits,
              cdcproto.number_at(message, 7) zigzag),
        'key' || cdcproto.show_key(description, description, 5),
        (SELECT string_agg('unique' || cdcproto.show_key(description, unique_key, 1), ' ')
         FROM cdcproto.bytes_at(description, 6) unique_key),
        'identity' || CASE cdcproto.number_at(description, 11) WHEN 1 THEN ' full'
                      ELSE cdcproto.show_key(description, description, 10) END)
$$;

CREATE OR REPLACE FUNCTION cdcproto.show_change(description bytea, change bytea) RETURNS text
LANGUAGE sql STABLE STRICT AS $$
    SELECT string_agg(CASE number
        WHEN 4 THEN cdcproto.show_row(description, bytes)
        WHEN 5 THEN CASE cdcproto.number_at(change, 6) WHEN 2 THEN 'old row' ELSE 'old key' END ||
                    cdcproto.show_row(description, bytes)
        WHEN 7 THEN concat(CASE cdcproto.number_at(bytes, 5) WHEN 1 THEN 'old ' END,
                           CASE cdcproto.number_at(bytes, 2) WHEN 1 THEN 'clamped' ELSE 'unavailable' END, '(',
                           cdcproto.column_name(description, cdcproto.number_at(bytes, 1)),
                           ': ' || cdcproto.text_at(bytes, 3), ')')
        WHEN 8 THEN format('unchanged(%s: %s bytes)', cdcproto.column_name(description, cdcproto.number_at(bytes, 1)),
                           cdcproto.number_at(bytes, 2))
        WHEN 9 THEN format('locator(%s)', encode(bytes, 'escape'))
        WHEN 10 THEN format('omitted(%s MiB)', value >> 20) END, ' ' ORDER BY number, ordinality)
    FROM cdcproto.fields(change) WITH ORDINALITY
$$;

-- One row for each event. The frames must start where a read of the slot did, since that is where the
-- descriptions are.
CREATE OR REPLACE FUNCTION cdcproto.events(frames bytea[])
RETURNS TABLE (commit_lsn pg_lsn, xid bigint, ordinal bigint, event text, "table" text, detail text)
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    descriptions jsonb := '{}';
    description bytea;
    kind int;
    body bytea;
BEGIN
    FOR kind, body IN
        SELECT number, bytes FROM unnest(frames) frame, cdcproto.bytes_at(frame, 1) item, cdcproto.fields(item)
    LOOP
        event := (ARRAY['begin', 'change', 'commit', 'table', 'truncate', 'rewrite', 'message'])[kind];
        ordinal := cdcproto.number_at(body, (ARRAY[NULL, 3, 2, NULL, 2, 2, 3])[kind]);
        description := CASE WHEN event IN ('change', 'truncate', 'rewrite')
                            THEN decode(descriptions ->> cdcproto.number_at(body, 1)::text, 'hex')
                            WHEN event = 'table' THEN body END;
        "table" := cdcproto.text_at(description, 2) || '.' || cdcproto.text_at(description, 3);
        detail := NULL;
        CASE event
        WHEN 'begin' THEN
            commit_lsn := '0/0'::pg_lsn + cdcproto.number_at(body, 1)::numeric;
            xid := cdcproto.number_at(body, 2);
        WHEN 'table' THEN
            descriptions := descriptions || jsonb_build_object(cdcproto.number_at(body, 8), encode(body, 'hex'));
            detail := concat_ws(' ', cdcproto.show_table(body),
                                CASE WHEN cdcproto.number_at(body, 1) <> cdcproto.number_at(body, 8)
                                     THEN 'in ' || cdcproto.text_at(body, 9) END);
        WHEN 'change' THEN
            event := (ARRAY['insert', 'update', 'delete'])[cdcproto.number_at(body, 2)];
            detail := cdcproto.show_change(description, body);
        WHEN 'commit' THEN
            detail := CASE cdcproto.number_at(body, 3) WHEN 1 THEN 'catalog changed' END;
        WHEN 'truncate' THEN
            detail := CASE cdcproto.number_at(body, 3) WHEN 1 THEN 'partial' END;
        WHEN 'message' THEN
            detail := cdcproto.text_at(body, 1) || ': ' || encode((SELECT cdcproto.bytes_at(body, 2)), 'escape');
        ELSE
        END CASE;
        RETURN NEXT;
    END LOOP;
END $$;

-- The events of about the first `frames` frames of a slot that is not in use. Consumes nothing.
CREATE OR REPLACE FUNCTION cdcproto.peek(slot name, frames int DEFAULT 100, VARIADIC options text[] DEFAULT '{}')
RETURNS TABLE (commit_lsn pg_lsn, xid bigint, ordinal bigint, event text, "table" text, detail text)
LANGUAGE sql AS $$
    SELECT * FROM cdcproto.events(ARRAY(
        SELECT data FROM pg_logical_slot_peek_binary_changes(slot, NULL, frames, VARIADIC options)))
$$;
