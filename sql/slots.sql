-- Shows how far behind each logical slot is, and how much WAL it keeps on the server's disk.
--
--     psql -f slots.sql
SELECT slot_name, database, plugin, active, wal_status,
       pg_size_pretty(written - confirmed_flush_lsn) AS unconfirmed,
       pg_size_pretty(written - restart_lsn) AS retained,
       pg_size_pretty(safe_wal_size) AS room_until_lost
FROM pg_replication_slots,
     LATERAL (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
                          ELSE pg_current_wal_lsn() END) AS wal (written)
WHERE slot_type = 'logical'
ORDER BY slot_name;
