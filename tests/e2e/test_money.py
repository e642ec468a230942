"""The amount of a money value depends on the lc_monetary of its database."""

from contextlib import contextmanager
from decimal import Decimal

import pytest

from rig import Postgres
from rig.process import output_of
from rig.releases import build_release

LOCALES = ["ja_JP", "ar_KW", "de_DE"]
TABLE = """
CREATE DOMAIN price AS money;
CREATE TYPE offer AS (fee money);
CREATE TABLE t (id int PRIMARY KEY, fee money, list_price price, fees money[], best offer);
ALTER TABLE t ALTER fees SET STORAGE EXTERNAL
"""
INSERT = """
INSERT INTO t SELECT %s + n, fee, fee, array_fill(fee, ARRAY[400]), ROW(fee)::offer
FROM unnest(ARRAY[0, 1500, -0.007, -1234567.891, 9007199254740.993]::numeric[]::money[]) WITH ORDINALITY AS v (fee, n)
"""


@contextmanager
def start_server(libraries=None):
    """Its locales are compiled into its own directory, so the system needs only their sources."""
    server = Postgres(libraries=libraries)
    try:
        for name in LOCALES:
            output_of(["localedef", "--inputfile", name, "--charmap", "UTF-8", server.folder / f"{name}.UTF-8"])
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LOCPATH", str(server.folder))
            server.start()
        yield server
    finally:
        server.close()


@pytest.fixture(scope="module")
def server():
    with start_server() as server:
        yield server


def create_pipeline(server, make_sidecar, locale, plugin="cdcproto", encoding="UTF8"):
    db = server.create_database(encoding=encoding)
    set_locale(db, locale)
    db.sql(f"CREATE ROLE {db.name} SUPERUSER LOGIN; ALTER ROLE {db.name} SET lc_monetary = 'C'")
    db.sql(TABLE)
    sidecar = make_sidecar({"source": {"url": db.url_for(db.name), "plugin": plugin}})
    db.sql(f"CREATE PUBLICATION {sidecar.name} FOR ALL TABLES WITH (publish_via_partition_root = true)")
    return db, sidecar


def set_locale(db, locale):
    db.sql(f"ALTER DATABASE {db.name} SET lc_monetary = '{locale}.UTF-8'")
    db.disconnect()


def assert_exact_amounts(db, sidecar):
    expected = {(key,): amount for key, amount in db.sql("SELECT id, fee::numeric::text FROM t")}
    rows = sidecar.fold("t")
    assert {key: row["fee"] for key, row in rows.items()} == expected
    assert {key: row["list_price"] for key, row in rows.items()} == expected
    assert {key: set(row["fees"]["values"]) for key, row in rows.items()} == {
        key: {amount} for key, amount in expected.items()
    }
    return rows


@pytest.mark.parametrize(
    ("locale", "plugin"),
    [
        ("ja_JP", "cdcproto"),
        ("ar_KW", "pgoutput"),
        pytest.param("ja_JP", "pgoutput", marks=pytest.mark.slow),
        pytest.param("ar_KW", "cdcproto", marks=pytest.mark.slow),
    ],
)
def test_snapshot_stream_and_refetch_give_the_exact_amount(server, make_sidecar, locale, plugin):
    db, sidecar = create_pipeline(server, make_sidecar, locale, plugin)
    db.sql(INSERT, [0])
    db.sql(INSERT, [10])
    sidecar.catch_up()
    db.sql("UPDATE t SET fee = fee WHERE id > 10")
    db.sql(INSERT, [20])
    sidecar.catch_up()
    rows = assert_exact_amounts(db, sidecar)
    assert Decimal(rows[(2,)]["fee"]) == 1500
    assert {key: row["best"] for (key,), row in rows.items()} == dict(db.sql("SELECT id, best::text FROM t"))
    assert any(record.value["meta"]["caveats"] for record in sidecar.records("t") if record.op == "U")
    sidecar.command("verify")


@pytest.mark.slow
def test_a_locale_with_another_scale_causes_a_resync(server, make_sidecar):
    db, sidecar = create_pipeline(server, make_sidecar, "de_DE")
    db.sql(INSERT, [0])
    sidecar.catch_up()
    assert assert_exact_amounts(db, sidecar)[(2,)]["best"] == '("$1,500.00")'
    set_locale(db, "ja_JP")
    sidecar.catch_up()
    assert assert_exact_amounts(db, sidecar)[(2,)]["fee"] == "150000"


@pytest.mark.slow
def test_a_currency_symbol_that_the_encoding_lacks_stops_nothing(server, make_sidecar):
    db, sidecar = create_pipeline(server, make_sidecar, "de_DE", encoding="LATIN1")
    sidecar.catch_up()
    db.sql("INSERT INTO t (id, best) VALUES (1, '()')")
    sidecar.catch_up()
    assert sidecar.fold("t")[(1,)]["best"] == "()"


@pytest.mark.slow
def test_a_plugin_that_ignores_the_locale_is_refused_before_it_gives_a_wrong_amount(make_sidecar):
    with start_server([build_release("0.1.0").plugin]) as server:
        db, sidecar = create_pipeline(server, make_sidecar, "ja_JP")
        sidecar.catch_up()
        db.sql(INSERT, [0])
        assert 'money column "fee"' in sidecar.command("run", "--until-caught-up", expect=1).log
        assert sidecar.records("t") == []
