\set ECHO none
\i ../sql/inspect.sql
\set ECHO all
-- The other tests share this slot, and each leaves it empty.
CREATE FUNCTION events(VARIADIC options text[] DEFAULT '{}')
RETURNS TABLE (ordinal bigint, event text, "table" text, detail text) LANGUAGE sql AS $$
    SELECT ordinal, event, "table", detail FROM cdcproto.events(ARRAY(
        SELECT data FROM pg_logical_slot_get_binary_changes('regress', NULL, NULL, VARIADIC options)))
$$;
CREATE FUNCTION changes(VARIADIC options text[] DEFAULT '{}') RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' ', event, "table", detail) FROM public.events(VARIADIC options)
    WHERE event NOT IN ('begin', 'commit')
$$;
SELECT slot_name FROM pg_create_logical_replication_slot('regress', 'cdcproto');
