-- Makes the role that cdcproto connects as, with no more rights than it needs: to replicate, and to read one
-- schema's tables. Run it as a superuser in the database to capture, once for each schema:
--
--     psql -d shop -v role=cdc -v schema=public -f role.sql
--     psql -d shop -c '\password cdc'
\set ON_ERROR_STOP on

\if :{?role}
\else
    \set role cdc
\endif
\if :{?schema}
\else
    \set schema public
\endif

BEGIN;

SELECT format('CREATE ROLE %I LOGIN REPLICATION', :'role')
WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = :'role') \gexec

GRANT CONNECT ON DATABASE :"DBNAME" TO :"role";
GRANT USAGE ON SCHEMA :"schema" TO :"role";
GRANT SELECT ON ALL TABLES IN SCHEMA :"schema" TO :"role";

-- Rights on future tables are set for each role that may create them: here, those that own something already.
SELECT format('ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA %I GRANT SELECT ON TABLES TO %I',
              rolname, :'schema', :'role')
FROM pg_roles
WHERE rolname = current_user
   OR oid IN (SELECT datdba FROM pg_database WHERE datname = current_database()
              UNION SELECT nspowner FROM pg_namespace WHERE nspname = :'schema'
              UNION SELECT relowner FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                    WHERE nspname = :'schema') \gexec

COMMIT;
