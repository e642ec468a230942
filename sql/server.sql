-- Sets a server up for logical decoding with the cdcproto plugin. Run it once as a superuser, and restart the
-- server if it says so:
--
--     psql -f server.sql
\set ON_ERROR_STOP on

ALTER SYSTEM SET wal_level = logical;

-- Recent minor releases load only the output plugins that are listed, and older ones lack the setting.
SELECT 'ALTER SYSTEM SET output_plugin_libraries = ' || string_agg(quote_literal(plugin), ', ')
FROM (SELECT btrim(listed, ' "')
      FROM pg_settings, unnest(string_to_array(setting, ',') || 'cdcproto'::text) AS listed
      WHERE name = 'output_plugin_libraries'
      GROUP BY 1) AS plugins (plugin)
HAVING count(*) > 0 \gexec

SELECT pg_reload_conf() AS reloaded, current_setting('wal_level') <> 'logical' AS restart_needed \gset
\if :restart_needed
    \echo 'Restart the server, so that wal_level takes effect.'
\endif
