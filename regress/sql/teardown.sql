\pset format unaligned
\pset tuples_only on
SELECT count(*) FROM pg_drop_replication_slot('regress');
