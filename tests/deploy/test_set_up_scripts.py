"""The scripts in sql/, run by psql as their comments say."""

from rig import Postgres
from rig.scripts import run_script


def test_a_plain_server_is_set_up_and_its_slot_is_listed():
    with Postgres({"wal_level": "replica"}) as server:
        server.allow_plugins("pgoutput", "test_decoding")
        server.restart()
        db = server.create_database()
        assert "Restart the server" in run_script(db, "server.sql")
        server.restart()
        assert run_script(db, "server.sql") == ""
        for plugin in ("cdcproto", "pgoutput"):
            db.sql("SELECT pg_create_logical_replication_slot(%s, %s)", [f"of_{plugin}", plugin])
        run_script(db, "shop.sql")

        assert f"of_cdcproto|{db.name}|cdcproto|f|reserved|" in run_script(db, "slots.sql")
