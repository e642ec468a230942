"""A name in the settings that matches nothing is an error at every start, and DDL never makes a valid name invalid."""

import pytest
from promise import each, slots

from rig import Proxy
from rig.process import HOST

TABLE = "CREATE TABLE t (id int PRIMARY KEY, card text, pin text); INSERT INTO t VALUES (1, 'secret', 'secret')"
REDACT_CARD = {"mask": {"redact": ["card"]}}
REDACT_TYPO = {"mask": {"redact": ["crad"]}}
# Each setting, and a part of its error message.
INVALID_SETTINGS = [
    ({"tables": {"public.t": REDACT_TYPO}}, 'tables.public.t.mask.redact names "crad"'),
    ({"tables": {"public.t": {"mask": {"hash": ["crad"], "key": "k"}}}}, 'tables.public.t.mask.hash names "crad"'),
    ({"tables": {"public.t": {"exclude_columns": ["cr*d"]}}}, 'tables.public.t.exclude_columns names "cr*d"'),
    ({"tables": {"public.tt": REDACT_CARD}}, "tables.public.tt names no captured table"),
    ({"defaults": REDACT_TYPO}, 'defaults.mask.redact names "crad"'),
    (
        {"defaults": REDACT_CARD, "tables": {"public.t": {"mask": {"redact": ["pin"]}}}},
        'replaces defaults.mask.redact, and would publish column "card"',
    ),
]


def read_values(sidecar, table="t"):
    return b"".join(record.raw_value or b"" for record in sidecar.raw_records(table))


def replace_settings(sidecar, settings):
    sidecar.config = {key: value for key, value in sidecar.config.items() if key not in ("defaults", "tables")}
    sidecar.configure(settings)


def test_a_typo_stops_a_restart_before_anything_is_written(db, make_sidecar):
    db.sql(TABLE)
    sidecar = make_sidecar({"tables": {"public.t": REDACT_CARD}})
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (2, 'secret', 'secret')")
    for settings, message in INVALID_SETTINGS:
        replace_settings(sidecar, settings)
        assert message in sidecar.catch_up(expect=2).log
    for command in ["check"], ["schema", "t"], ["verify"]:
        replace_settings(sidecar, {"defaults": REDACT_TYPO})
        run = sidecar.command(*command, expect=None)
        assert run.returncode != 0 and '"crad"' in run.stdout + run.stderr
    assert len(sidecar.raw_records("t")) == 1


def test_a_typo_under_defaults_stops_the_first_start(db, kafka, make_sidecar):
    db.sql(TABLE)
    sidecar = make_sidecar({"defaults": REDACT_TYPO | {"on_table_error": "park"}})
    assert '"crad"' in sidecar.catch_up(expect=2).log
    assert (slots(db), kafka.topics(sidecar.name)) == ([], [])


def test_a_kafka_outage_at_the_start_lets_no_typo_through(db, kafka, make_sidecar):
    db.sql(TABLE)
    sidecar = make_sidecar({"tables": {"public.t": REDACT_CARD}})
    sidecar.catch_up()
    with Proxy(int(sidecar.config["kafka"]["brokers"].split(",")[0].rpartition(":")[2])) as proxy:
        proxy.cut()
        replace_settings(sidecar, {"tables": {"public.tt": REDACT_CARD}, "kafka": {"brokers": f"{HOST}:{proxy.port}"}})
        run = sidecar.start("--until-caught-up")
        run.wait_for_log("trying again")
        proxy.restore()
        assert run.wait() == 2
    assert "tables.public.tt" in run.log and len(sidecar.raw_records("t")) == 1


@pytest.mark.parametrize("plugin", ["cdcproto", "pgoutput"])
def test_a_name_stays_valid_after_its_column_or_table_is_gone(db, make_sidecar, plugin):
    db.sql(f"{TABLE}; CREATE TABLE old (id int PRIMARY KEY, iban text)")
    tables = {"public.t": REDACT_CARD, "public.old": {"mask": {"redact": ["iban"]}}}
    sidecar = make_sidecar({"source": {"plugin": plugin}, "defaults": {"exclude_columns": ["pin"]}, "tables": tables})
    db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
    sidecar.catch_up()
    db.sql("ALTER TABLE t RENAME card TO pan; ALTER TABLE t DROP pin; DROP TABLE old")
    for key in 2, 3:
        db.sql(f"INSERT INTO t VALUES ({key}, 'secret')")
        sidecar.catch_up()
    sidecar.command("check")
    assert [sidecar.fold("t")[key,]["pan"] for key in (2, 3)] == ["[redacted]"] * 2
    assert b"secret" not in read_values(sidecar)


def test_a_former_name_of_a_column_that_was_never_masked_is_invalid(db, sidecar):
    db.sql(TABLE)
    sidecar.configure({"defaults": {"exclude_columns": ["pin"]}})
    sidecar.catch_up()
    db.sql("ALTER TABLE t RENAME card TO pan")
    sidecar.configure({"defaults": REDACT_CARD})
    assert '"card"' in sidecar.catch_up(expect=2).log


def test_a_backlog_from_before_the_column_existed_is_replayed(db, sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    sidecar.catch_up()
    each(db, "INSERT INTO t VALUES (1)\nALTER TABLE t ADD card text\nINSERT INTO t VALUES (2, 'secret')")
    sidecar.configure({"tables": {"public.t": REDACT_CARD}})
    sidecar.catch_up()
    assert {row["id"]: row.get("card") for row in sidecar.fold("t").values()} == {1: None, 2: "[redacted]"}
    assert b"secret" not in read_values(sidecar)


def test_optional_names_may_precede_their_column_and_table(db, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    tables = {
        "public.t": REDACT_CARD | {"optional_columns": ["card"]},
        "public.future": REDACT_TYPO | {"optional": True},
    }
    sidecar = make_sidecar({"tables": tables})
    sidecar.catch_up()
    db.sql("ALTER TABLE t ADD card text; INSERT INTO t VALUES (1, 'secret')")
    sidecar.catch_up()
    assert sidecar.fold("t") == {(1,): {"id": 1, "card": "[redacted]"}}

    run = sidecar.start()
    run.wait_for_log("streaming")
    db.sql("CREATE TABLE future (LIKE t INCLUDING ALL); INSERT INTO future TABLE t")
    assert run.wait() == 1 and '"crad"' in run.log
    assert sidecar.topic("future") not in sidecar.kafka.topics(sidecar.name)
