"""Record files through the whole program. GnuCOBOL writes the files whose values matter."""

import os
import random
import struct
from decimal import Decimal

import pytest

from rig import Sidecar, fold
from rig.process import output_of
from rig.readers import schema_id

# Name, clauses, digits before and after the point. A negative count stands for P.
CHARACTER_NUMBERS = [
    ("zoned", "PIC 9(7)", 7, 0),
    ("zoned_signed", "PIC S9(5)V99", 5, 2),
    ("zoned_long", "PIC S9(21)V9(10)", 21, 10),
    ("sign_first", "PIC S9(4) SIGN LEADING", 4, 0),
    ("apart_first", "PIC S99V9 SIGN LEADING SEPARATE", 2, 1),
    ("apart_last", "PIC S99V9 SIGN TRAILING SEPARATE", 2, 1),
    ("thousands", "PIC S999PPP", 6, -3),
    ("tiny", "PIC SVPP999", -2, 5),
    ("money", "PIC $$$,$$9.99CR", 5, 2),
    ("drifting", "PIC -(5)9", 5, 0),
    ("suppressed", "PIC ZZZ.ZZ-", 3, 2),
    ("starred", "PIC +**,**9.9", 5, 1),
]
OTHER_NUMBERS = [
    ("packed_odd", "PIC S9(5)V99 COMP-3", 5, 2),
    ("packed_even", "PIC 9(6) PACKED-DECIMAL", 6, 0),
    ("packed_long", "PIC S9(25)V9(6) COMP-3", 25, 6),
    ("half", "PIC S9(4) COMP", 4, 0),
    ("word", "PIC 9(9) BINARY", 9, 0),
    ("wide", "PIC S9(18) COMP-4", 18, 0),
    ("scaled", "PIC S9(7)V99 COMP", 7, 2),
    ("machine", "PIC S9(9) COMP-5", 9, 0),
    ("single", "COMP-1", 5, 0),
    ("dual", "COMP-2", 12, 0),
]
WHOLE = {"half", "word", "wide", "machine", "single", "dual"}
UNSIGNED = {"zoned", "packed_even", "word"}

PROGRAM = """
IDENTIFICATION DIVISION. PROGRAM-ID. writer.
ENVIRONMENT DIVISION. INPUT-OUTPUT SECTION. FILE-CONTROL.
SELECT out-file ASSIGN TO "data.bin" ORGANIZATION SEQUENTIAL.
DATA DIVISION. FILE SECTION. FD out-file {recording}.
COPY "layout.cpy".
WORKING-STORAGE SECTION. 01 record-size PIC 9(4) COMP.
PROCEDURE DIVISION. OPEN OUTPUT out-file.
{statements}
CLOSE out-file. STOP RUN.
"""


def write_with_cobol(folder, copybook, statements, *flags, recording=""):
    (folder / "layout.cpy").write_text(copybook)
    (folder / "writer.cob").write_text(PROGRAM.format(recording=recording, statements="\n".join(statements)))
    output_of(["cobc", "-x", "-free", "-fbinary-size=2-4-8", *flags, "writer.cob"], cwd=folder)
    output_of([folder / "writer"], cwd=folder, env={"COB_VARSEQ_FORMAT": "0"})


def source(folder, path="data.bin", **settings):
    return {
        "source": {"url": f"file:{folder / path}", "copybook": str(folder / "layout.cpy"), "settle_ms": 20} | settings
    }


def delivered(sidecar, table):
    return sidecar.decoder.read(sidecar.kafka, f"{sidecar.name}.{table}")


def random_number(rng, name, before, after):
    digits = rng.choice(
        [0, 10 ** (before + after) - 1, *(rng.randrange(10**n) for n in (1, before + after, before + after))]
    )
    sign = "" if name in UNSIGNED or digits == 0 else rng.choice(["", "-"])
    text = format(Decimal(f"{sign}{digits}e{-after}"), "f") if digits or after > 0 else "0"
    return int(text) if name in WHOLE else text


@pytest.mark.parametrize("code_page", ["ascii", "037"])
def test_every_kind_of_number_is_what_cobol_stored(tmp_path, make_sidecar, code_page):
    rng = random.Random(15)
    groups = {"shown": CHARACTER_NUMBERS, "hidden": OTHER_NUMBERS}
    copybook, statements, rows = ["01 sample."], [], []
    for group, numbers in groups.items():
        copybook += [f"05 {group}.", *(f"10 {name.replace('_', '-')} {clauses}." for name, clauses, *_ in numbers)]
    for _ in range(25):
        rows.append({g: {n: random_number(rng, n, *size) for n, _, *size in numbers} for g, numbers in groups.items()})
        statements += [f"MOVE {v} TO {n.replace('_', '-')}" for row in rows[-1].values() for n, v in row.items()]
        statements += ["WRITE sample."]
    write_with_cobol(
        tmp_path, "\n".join(copybook) + "\n", statements, f"-fsign={'ASCII' if code_page == 'ascii' else 'EBCDIC'}"
    )
    if code_page == "037":
        data = (tmp_path / "data.bin").read_bytes()
        records = [data[at : at + len(data) // len(rows)] for at in range(0, len(data), len(data) // len(rows))]
        binary = 4 + 4 + 16 + 2 + 4 + 8 + 4 + 4 + 4 + 8
        (tmp_path / "data.bin").write_bytes(
            b"".join(r[:-binary].decode().encode("cp037") + r[-binary:] for r in records)
        )

    sidecar = make_sidecar(source(tmp_path, code_page=code_page, floats="ieee", native_order="little"))
    sidecar.catch_up()
    assert [record.after for record in delivered(sidecar, "sample")] == rows


def test_variable_records_with_arrays_and_variants(tmp_path, make_sidecar):
    copybook = """
        01 invoice.
           05 kind PIC X.
              88 is-firm VALUE "F".
           05 payer.
              10 person PIC X(6).
              10 firm REDEFINES person PIC 9(11) COMP-3.
           05 item-count PIC 9 COMP.
           05 item OCCURS 0 TO 3 DEPENDING ON item-count.
              10 price PIC S9V9 OCCURS 2.
    """
    write = "COMPUTE record-size = 9 + 4 * item-count WRITE invoice."
    statements = [
        f"MOVE 'P' TO kind MOVE 'Ada' TO person MOVE 0 TO item-count {write}",
        "SET is-firm TO TRUE MOVE 12345678901 TO firm MOVE 2 TO item-count",
        f"MOVE 1.5 TO price(1, 1) price(2, 2) MOVE -2 TO price(1, 2) price(2, 1) {write}",
    ]
    varying = "RECORD VARYING FROM 9 TO 21 DEPENDING ON record-size"
    write_with_cobol(tmp_path, copybook, statements, recording=varying)

    settings = {"record_format": "rdw", "rdw_counts_itself": False, "variants": {"FIRM": "IS-FIRM"}}
    sidecar = make_sidecar(source(tmp_path, code_page="ascii", **settings))
    sidecar.catch_up()
    items = [{"price": ["1.5", "-2.0"]}, {"price": ["-2.0", "1.5"]}]
    assert [record.after for record in delivered(sidecar, "invoice")] == [
        {"kind": "P", "payer": {"person": "Ada", "firm": None}, "item_count": 0, "item": []},
        {
            "kind": "F",
            "payer": {"person": None, "firm": "12345678901"},
            "item_count": 2,
            "item": items,
        },
    ]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "layout.cpy").write_text(
        "       01  ACCOUNT.\n           05  ID  PIC 9(9) COMP.\n           05  AMOUNT PIC 9(3).\n"
    )
    return tmp_path


def accounts(ids, amount="007"):
    return b"".join(struct.pack(">I", n) + amount.encode("cp037") for n in ids)


def test_with_no_brokers_records_are_printed_and_a_bad_one_is_named(folder):
    (folder / "data.bin").write_bytes(accounts([1]) + accounts([2], "0$7"))
    with Sidecar(source(folder)) as sidecar:
        for command in ["check"], ["run", "--until-caught-up"]:
            run = sidecar.command(*command, expect=1)
            assert "record 2 of" in run.stdout + run.stderr
            assert "AMOUNT = X'F05BF7' is not a zoned decimal" in run.stdout + run.stderr

        sidecar.configure({"source": {"bad_fields": "caveat"}})
        good, bad = (line["value"] for line in sidecar.catch_up().json_lines())
        assert good["after"] == {"id": 1, "amount": "7"}
        assert bad["after"].get("amount") is None
        assert bad["meta"]["caveats"] == [{"column": "amount", "kind": "unavailable", "exact": "AMOUNT = X'F05BF7'"}]

        (folder / "data.bin").write_bytes(accounts([1])[:-1])
        assert "not a whole number of 7-byte records" in sidecar.catch_up(expect=1).stderr
        (folder / "layout.cpy").write_text("01 A.\n05 B PIC Y.\n")
        assert "line 2: the picture of B is not valid" in sidecar.command("check", expect=2).stdout


def test_a_watched_folder_survives_kills_with_each_record_once(folder, make_sidecar):
    (folder / "in").mkdir()
    sidecar = make_sidecar(source(folder, "in"))
    size = 7000
    for day in range(3):
        run = sidecar.start()
        for part in range(2):
            first = (2 * day + part) * size
            (folder / "in" / "upload.part").write_bytes(accounts(range(first, first + size)))
            os.rename(folder / "in" / "upload.part", folder / "in" / f"{day}-{part}.dat")
            run.wait_for_log(f'read "{day}-{part}.dat" to its end')
        run.kill()
    sidecar.catch_up()

    records = delivered(sidecar, "account")
    assert [record.after["id"] for record in records] == list(range(6 * size))
    positions = [record.position for record in records]
    assert positions == sorted(set(positions))


def test_a_keyed_topic_equals_the_file_after_it_is_replaced(folder, make_sidecar):
    (folder / "data.bin").write_bytes(accounts([1, 2, 3]))
    sidecar = make_sidecar(source(folder) | {"defaults": {"key": ["id"]}})
    sidecar.catch_up()

    (folder / "data.bin").write_bytes(accounts([2, 3, 4], "008"))
    sidecar.catch_up()
    assert fold(delivered(sidecar, "account")) == {(n,): {"id": n, "amount": "8"} for n in (2, 3, 4)}
    assert "equal, 3 rows" in sidecar.command("verify").stdout


def test_a_resync_does_not_sweep_away_the_rows_of_archived_files(folder, make_sidecar):
    (folder / "in").mkdir()
    for n in 1, 2:
        (folder / "in" / f"{n}.dat").write_bytes(accounts([n]))
    sidecar = make_sidecar(source(folder, "in") | {"defaults": {"key": ["id"]}})
    sidecar.catch_up()
    (folder / "in" / "1.dat").unlink()
    sidecar.command("resync", "account")
    assert "files that were delivered have been removed" in sidecar.catch_up(expect=1).stderr
    assert set(fold(delivered(sidecar, "account"))) == {(1,), (2,)}

    sidecar.catch_up("--recover")
    assert set(fold(delivered(sidecar, "account"))) == {(2,)}


def test_a_new_copybook_evolves_the_schema_while_old_files_stay(folder, make_sidecar):
    (folder / "in").mkdir()
    (folder / "in" / "1.dat").write_bytes(accounts([1]))
    sidecar = make_sidecar(source(folder, "in"))
    sidecar.catch_up()
    (folder / "layout.cpy").write_text("01 ACCOUNT. 05 ID PIC 9(9) COMP. 05 OWNER. 10 NAME PIC XX. 05 AMOUNT PIC 999.")
    (folder / "in" / "2.dat").write_bytes(accounts([2], "Jo009"))
    sidecar.catch_up()

    old, new = delivered(sidecar, "account")
    assert (old.after, new.after) == ({"id": 1, "amount": "7"}, {"id": 2, "owner": {"name": "Jo"}, "amount": "9"})
    assert sidecar.decoder.message(new.raw_value, schema_id(old.raw_value)).after.amount.value == "9"
