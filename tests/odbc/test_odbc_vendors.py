"""The vendors' profiles and dialects, against the stand-ins of vendors.py."""

import datetime
import struct

import pytest

from odbc.conformance import conform
from odbc.topics import column, ids, output, records
from odbc.vendors import Db2, Db2Zos, IbmI, Oracle, SqlServer, build_driver, lsn

UTC = datetime.UTC
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def stand_in(request, db, driver, tmp_path_factory, monkeypatch):
    def make(kind):
        vendor = kind(db, driver, tmp_path_factory.mktemp("v"))
        request.addfinalizer(vendor.close)
        for name, value in vendor.env.items():
            monkeypatch.setenv(name, value)
        return vendor

    return make


@slow
@pytest.mark.parametrize("kind", [SqlServer, Db2, Db2Zos, IbmI, Oracle])
def test_conforms_and_stops_at_a_gap(stand_in, make_sidecar, kind):
    vendor = stand_in(kind)
    sidecar = make_sidecar(vendor.config())
    conform(vendor, sidecar, "t")

    vendor.sql("DELETE FROM t WHERE id = 4")
    vendor.sql("INSERT INTO t VALUES (7, 'after the gap', 0)")
    vendor.database.sql(vendor.lose_history)
    assert "changes are missing from public.t" in sidecar.catch_up(expect=1).log
    sidecar.catch_up("--recover")
    assert column(sidecar, "t") == vendor.column("t")


@pytest.mark.parametrize(
    ("kind", "warning", "disable", "cure"),
    [
        (SqlServer, "Agent is not running", "DELETE FROM cdc.change_tables", "@source_name = N't'"),
        (Db2, "IBMSNAP_PRUNE_SET", """UPDATE "ASN".ibmsnap_register SET state = 'I'""", "DATA CAPTURE CHANGES"),
        (IbmI, "DLTRCV(*NO)", "UPDATE qsys2.journaled_objects SET journal_images = '*AFTER'", "IMAGES(*BOTH)"),
        (Oracle, "Oracle is experimental", "DROP FUNCTION versions", "GRANT SELECT, FLASHBACK"),
    ],
)
def test_check_names_the_cure(stand_in, make_sidecar, kind, warning, disable, cure):
    vendor = stand_in(kind)
    sidecar = make_sidecar(vendor.config())
    report = output(sidecar)
    assert "experimental" in report and warning in report
    vendor.database.sql(disable)
    assert cure in output(sidecar, expect=1)


def test_a_profile_for_another_database_is_refused(sqlite, make_sidecar):
    run = make_sidecar(sqlite.config(mode="changes", profile="oracle")).catch_up(expect=2)
    assert "is for Oracle, not for SQLite" in run.log


def test_db2_reports_how_far_capture_may_prune(stand_in, make_sidecar):
    vendor = stand_in(Db2)
    sidecar = make_sidecar(vendor.config())
    vendor.database.sql("""INSERT INTO "ASN".ibmsnap_prune_set VALUES ('KAFKA', %s, 'ALL')""", [sidecar.name.upper()])
    vendor.sql("INSERT INTO t VALUES (1, 'a', 0)")
    sidecar.catch_up()
    assert vendor.database.value('SELECT synchpoint FROM "ASN".ibmsnap_prune_set') == lsn(vendor.position)


@slow
def test_oracle_keys_swapped_in_one_commit(stand_in, make_sidecar):
    vendor = stand_in(Oracle)
    vendor.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE")
    vendor.sql("INSERT INTO t VALUES (1, 'one', 0), (2, 'two', 0)")
    sidecar = make_sidecar(vendor.config())
    sidecar.catch_up()
    vendor.sql("UPDATE t SET id = 3 - id")
    sidecar.catch_up()
    assert column(sidecar, "t") == {2: "one", 1: "two"}


@slow
def test_ibm_i_record_images_and_commit_order(stand_in, make_sidecar):
    vendor = stand_in(IbmI)
    fields = [  # as declared here; the catalog's type, length, scale, CCSID and precision; the image; the value
        ("smallint", "'SMALLINT', 2, 0, NULL, NULL", b"\xff\xfe", -2),
        ("numeric(5, 1)", "'NUMERIC', 5, 1, NULL, NULL", b"\xf0\xf0\xf1\xf2\xd5", "-12.5"),
        ("float8", "'FLOAT', 8, NULL, NULL, NULL", struct.pack(">d", 0.1), 0.1),
        ("char(3)", "'CHAR', 3, NULL, 273, NULL", "äß ".encode("cp273"), "äß "),
        ("varchar(3)", "'VARG', 3, NULL, 1200, NULL", b"\0\2" + "😀 ".encode("utf-16-be"), "😀"),
        ("bytea", "'CHAR', 2, NULL, 65535, NULL", b"\0\xff", b"\0\xff"),
        ("date", "'DATE', 4, NULL, 37, NULL", "2024-02-29".encode("cp037"), datetime.date(2024, 2, 29)),
        ("time", "'TIME', 3, NULL, 37, NULL", "23.59.01".encode("cp037"), "23:59:01"),
        (
            "timestamp",
            "'TIMESTMP', 10, NULL, 37, 6",
            "2024-02-29-24.00.00.000000".encode("cp037"),
            datetime.datetime(2024, 3, 1, tzinfo=UTC),
        ),
    ]
    for n, (declared, listed, _, _) in enumerate(fields, 4):
        vendor.database.sql(
            f"ALTER TABLE t ADD c{n} {declared}; INSERT INTO qsys2.syscolumns VALUES ('c{n}', {n}, {listed})"
        )
    sidecar = make_sidecar(vendor.config())
    sidecar.catch_up()

    def entry(kind, cycle, key):
        return "R", kind, cycle, vendor.image({"id": key, "note": "", "amount": 0})[0] + b"".join(f[2] for f in fields)

    session, cycle = vendor.database.session, vendor.position + 1
    vendor.journal(session, ("C", "SC", cycle), entry("PT", cycle, 1), entry("PT", 0, 2))
    sidecar.catch_up()
    assert ids(sidecar, "t") == [2]
    vendor.journal(session, entry("PT", cycle, 3), entry("DR", cycle, 3), ("C", "CM", cycle))
    sidecar.catch_up()
    assert ids(sidecar, "t") == [2, 1, 3] and list(column(sidecar, "t")) == [2, 1]
    assert list(records(sidecar, "t")[0].after.values())[3:] == [field[3] for field in fields]

    vendor.journal(session, ("R", "PT", 0, b"minimized"))
    assert "a journal entry has 9 bytes" in sidecar.catch_up(expect=1).log


@pytest.mark.parametrize(
    ("kind", "zoned", "others"),
    [
        (SqlServer, "datetimeoffset", {"datetime": "timestamp", "float": "float8"}),
        (Oracle, "timestamp with time zone", {"date": "timestamp", "number": "numeric"}),
    ],
)
def test_polling_in_the_dialect(stand_in, make_sidecar, kind, zoned, others):
    vendor = stand_in(kind)
    declared = ", ".join(f'"a {name}" {stored}' for name, stored in others.items())
    vendor.database.sql(
        f"""CREATE TABLE p (id varchar(9) PRIMARY KEY, "a {zoned}" timestamptz NOT NULL, {declared});
        CREATE INDEX ON p ("a {zoned}");
        INSERT INTO p SELECT 'é''' || g, '2024-01-01 12:00:00.5+02', '2024-01-01 12:00', 0.25
        FROM generate_series(1, 5) g"""
    )
    config = vendor.config(mode="timestamp", include=["public.p"], timestamp_column=f"a {zoned}", batch_rows=2)
    sidecar = make_sidecar(config)
    sidecar.catch_up()
    moments = [datetime.datetime(2024, 1, 1, 10, 0, 0, 500000, UTC), datetime.datetime(2024, 1, 1, 12, tzinfo=UTC)]
    found = [
        [*list(record.after.values())[:3], str(list(record.after.values())[3])] for record in records(sidecar, "p")
    ]
    assert found == [[f"é'{n}", *moments, "0.25"] for n in range(1, 6)]
